"""Gets answers from the model, and gives them to `/predict` as suggestions unless they are withheld."""
