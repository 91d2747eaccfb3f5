"""Reads what the handlers of e2e/images/soak_jobs.py have written into the facts."""

import msgspec

from e2e.soak.facts import BatchEnding, Process, Run, Sample, Tick

BYTES_PER_READ = 2**20


class Journal:
    def __init__(self, client, facts):
        self.client, self.facts = client, facts
        self._offset = 0
        self._processes, self._running = {}, {}

    def read(self):
        """Take in the lines that are new."""
        while text := self.client.getrange("journal", self._offset, self._offset + BYTES_PER_READ):
            whole_lines = text[: text.rindex("\n") + 1]
            self._offset += len(whole_lines)
            for line in whole_lines.splitlines():
                self._add(msgspec.json.decode(line))
            if len(text) <= BYTES_PER_READ:
                return

    def release(self, victim):
        self.client.set(f"killed:{victim.n}", 1)

    def now(self):
        """The cluster's clock."""
        seconds, microseconds = self.client.time()
        return seconds + microseconds / 1e6

    def _add(self, line):
        facts = self.facts
        match line:
            case "start", process, number, job, attempts, at:
                run = self._running[process, number] = Run(self._processes[process], attempts, at)
                runs = facts.runs.setdefault(job, [])
                runs.append(run)
                runs.sort(key=lambda each: each.began)  # one process's lines may overtake another's
            case "end", process, number, at:
                self._running.pop((process, number)).ended = at
            case "memory", process, *figures:
                facts.samples.append(Sample(self._processes[process], *figures))
            case "process", process, *details:
                self._processes[process] = Process(process, *details)
            case "tick", *details:
                facts.ticks.add(Tick(*details))
            case "then", job, *details:
                facts.batch_endings.setdefault(job, set()).add(BatchEnding(*details))
            case _:
                raise ValueError(f"the journal has an unknown line: {line}")
