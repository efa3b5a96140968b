"""One attempt to change some task records, together with those of their twins."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from blind_policy.cells import Cell
from blind_policy.ledger import Task
from blind_policy.study import Study
from blind_policy.tally import count_tasks
from blind_policy.twins import adopt_arm, is_stub, link, share

decode_task = msgspec.msgpack.Decoder(Task).decode
_encode = msgspec.msgpack.encode

ReadTwins = Callable[[Sequence[str]], Sequence[tuple[bytes | None, Sequence[bytes]]]]
"""For each content: the keys of the tasks that ever showed it, with spaces between, and their records."""
Swap = tuple[str, bytes, bytes]
"""A field, the value that it must still have, and its new value. An empty value is none."""


class Edit:
    """`tasks` are changed in place. `before` holds those that were stored, as they were."""

    def __init__(
        self,
        study: Study,
        stored: Mapping[str, bytes | None],
        before: Mapping[str, Task],
        read_twins: ReadTwins,
    ) -> None:
        self._study, self._read_twins = study, read_twins
        self._stored, self._before = dict(stored), dict(before)
        self.tasks = {key: decode_task(blob) for key, blob in stored.items() if blob}
        self._entries: dict[str, bytes] = {}
        self._members: dict[str, dict[str, None]] = {}

    def link(self, former: Mapping[str, Sequence[str]]) -> None:
        """Joins each task that has a new content to its twins. `former` are its names under earlier views."""
        arrived: defaultdict[str, list[Task]] = defaultdict(list)
        for key in former:
            task = self.tasks[key]
            before = self._before.get(key)
            if task.content and (not before or before.content != task.content or is_stub(before)):
                arrived[task.content].append(task)
        if not arrived:
            return
        names = {
            content: {content}.union(*(former[t.key] for t in new)) - {""} for content, new in arrived.items()
        }
        self._load({name for own in names.values() for name in own})
        for content, new in arrived.items():
            self._members[content].update(dict.fromkeys(task.key for task in new))
            group = self._group(content)
            met = {key: self.tasks[key] for name in sorted(names[content]) for key in self._members[name]}
            if len(met) > 1:
                unpinned = {
                    t.key: t for t in group if t.key not in self._before or is_stub(self._before[t.key])
                }
                # A deleted task keeps the name that it had under an earlier view.
                earlier = [task for task in met.values() if task.content in names[content] - {content}]
                adopt_arm([*unpinned.values()], [t for t in group if t.key not in unpinned] or earlier)
                link(self._study, group, [task for task in met.values() if task.content != content])

    def share(self) -> None:
        """Passes what has changed on to twins, and lists each new record under its contents."""
        new = [task for key, task in self.tasks.items() if key not in self._before]
        contents = {
            record.content
            for key, task in self.tasks.items()
            for record in (task, self._before.get(key))
            if record and record.twins and self._changed(key)
        }
        if not (new or contents):
            return
        self._load(contents.union(*({task.content, *task.former} for task in new)) - {""})
        for task in new:
            for content in filter(None, (task.content, *task.former)):
                self._members[content][task.key] = None
        for content in contents:
            share(self._study, self._group(content))

    def changed(self) -> list[Task]:
        return [task for key, task in self.tasks.items() if self._changed(key)]

    def steps(self, basis: str) -> tuple[Mapping[str, int], Mapping[Cell, int]]:
        """How the totals and the tally move. Marks each record that it counts with the tally's `basis`."""
        counted = {key: task for key, task in self.tasks.items() if self._counts_otherwise(key)}
        if not counted:
            return {}, {}
        before = [self._before[key] for key in counted if key in self._before]
        # Twins' labels are one cluster, so they are counted again together.
        for content in {task.content for task in (*counted.values(), *before) if task.twins and task.labels}:
            counted |= {task.key: task for task in self._group(content) if task.labels}
        before = [self._before[key] for key in counted if key in self._before]
        totals = Counter(
            contents=sum(bool(keys) and not self._entries[c] for c, keys in self._members.items())
        )
        for task in counted.values():
            task.counted = basis
            totals.update(_totals(task))
        for task in before:
            totals.subtract(_totals(task))
        cells = count_tasks(self._study, counted.values())
        cells.subtract(count_tasks(self._study, (task for task in before if task.counted == basis)))
        return totals, cells

    def swaps(self) -> tuple[list[Swap], list[Swap]]:
        """Of the records, and of the lists of twins. A twin that was only read must be unchanged too."""
        records = []
        for key, task in self.tasks.items():
            # A task that was merely seen again is not worth a sync to disk.
            written = self._changed(key) or task.listed_at != self._before[key].listed_at
            if written or self._entries:
                records.append((key, self._stored[key] or b"", _encode(task) if written else b""))
        entries = ((c, self._entries[c], " ".join(keys).encode()) for c, keys in self._members.items())
        return records, [(content, old, new * (new != old)) for content, old, new in entries]

    def _changed(self, key: str, before: Task | None = None) -> bool:
        task, before = self.tasks[key], before or self._before.get(key)
        return before is None or replace(before, listed_at=task.listed_at, stated_at=task.stated_at) != task

    def _counts_otherwise(self, key: str) -> bool:
        """An exposure bears on no count until the task has a label, so a suggestion needs no counting."""
        task, before = self.tasks[key], self._before.get(key)
        return self._changed(
            key, replace(before, exposures=task.exposures) if before and not task.labels else None
        )

    def _group(self, content: str) -> list[Task]:
        return [task for key in self._members[content] if (task := self.tasks[key]).content == content]

    def _load(self, contents: Collection[str]) -> None:
        missing = [content for content in contents if content not in self._entries]
        for content, (entry, blobs) in zip(
            missing, self._read_twins(missing) if missing else (), strict=True
        ):
            self._entries[content] = entry or b""
            self._members[content] = dict.fromkeys(self._entries[content].decode().split())
            self._add(zip(self._members[content], blobs, strict=True))

    def _add(self, records: Iterable[tuple[str, bytes]]) -> None:
        for key, blob in records:
            if key not in self.tasks:
                self._stored[key] = blob
                self._before[key], self.tasks[key] = decode_task(blob), decode_task(blob)


def _totals(task: Task) -> dict[str, int]:
    return {
        "records": 1,
        "blind": int(task.blind_from is not None and not task.deleted),
        "tasks": int(not task.deleted),
        "labels": sum(not label.deleted for label in task.labels),
        "predictions": sum(not prediction.deleted for prediction in (*task.predictions, *task.markers)),
    }
