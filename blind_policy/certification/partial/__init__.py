"""The partial round, which bounds the count of wrong machine labels.

Its **pool** holds the tasks that the model could still be given. Tasks only ever leave it: drawn at random to
measure the model, or cleared by people because they are the riskiest. A task's **band** is 0 while it is in
the pool, and afterwards 1 more than the number of draws that had been made when it left.
"""
