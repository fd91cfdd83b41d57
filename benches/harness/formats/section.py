"""One section of the report: its runs, its verdicts and its Markdown."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harness import report
from harness.process import Usage
from harness.targets import Verdict
from harness.timings import Timings


@dataclass
class Section(Timings[str]):
    title: str
    # Markdown that describes the inputs.
    inputs: str = ""
    verdicts: list[Verdict] = field(default_factory=list)

    def time(self, task: str, run: Callable[[], Usage]) -> None:
        """Runs a task once more, unless it has failed."""
        if task not in self.failures:
            with self.attempt(task):
                self.add(task, run())

    def add_failed(self, measure: str, target: str) -> None:
        met = None if target == "none" else False
        self.verdicts.append(Verdict(measure, target, "**failed**", "-", met))

    def markdown(self) -> str:
        blocks = (
            f"## {self.title}",
            self.inputs,
            report.verdict_table(self.verdicts),
            report.run_table(self, self.runs) if self.runs else "",
            "\n".join(f"- {failure}" for failure in report.failures(self)),
        )
        return "\n\n".join(filter(None, blocks))
