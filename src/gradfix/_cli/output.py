"""Where a report goes: to standard output, or to the file named by `--output`."""

from pathlib import Path

from gradfix._cli.console import Console
from gradfix._report.style import Style
from gradfix._results import GradfixError
from gradfix._source.reading import describe
from gradfix._source.writing import replace_file


class Output:
    def __init__(self, name: str | None) -> None:
        if name == "":
            raise GradfixError("--output names no file")
        self.file = None if name in (None, "-") else Path(str(name))
        if self.file and self.file.suffix.lower() in (".py", ".ipynb"):
            raise GradfixError(f"--output would replace the code in {name} with a report")
        self.style = Style() if self.file else Console.out().style
        self.is_terminal = not self.file and Console.out().is_terminal

    def print(self, lines: list[str], *, is_exact: bool = False) -> None:
        if self.file:
            self.write_text("".join(line + "\n" for line in lines))
        else:
            Console.out().print(lines, is_exact=is_exact)

    def write_text(self, text: str) -> None:
        """For formats that are UTF-8 whatever the terminal's encoding."""
        self.write(text.encode(errors="backslashreplace"))

    def write(self, data: bytes) -> None:
        if self.file is None:
            Console.out().write(data)
            return
        try:
            replace_file(self.file, data)
        except OSError as error:
            raise GradfixError(f"cannot write {self.file}: {describe(error)}") from error
