"""How an analysis's report ends: what was found, in plain words, and the lines of a recipe that use its model."""

from datapipe.cli.charts import print_paragraph
from datapipe.printable import printable

MATCH_LINES = '[match]\nkey = {{ model = {model} }}\ntarget = "uniform"'
SKIP_LINES = "[skip]\nrules = {{ audit = {{ model = {model} }} }}"


def print_conclusion(finding: str, purpose: str, lines: str, saved: str | None, usual_name: str) -> None:
    """`purpose` begins a sentence: "To train on ...". `saved` is where the model was saved, if it was."""
    import tomlkit

    print()
    print_paragraph(finding)
    first = "" if saved else f"run this again with --save {usual_name} and "
    print_paragraph(f"{purpose}, {first}put these lines in a recipe in this folder:")
    print()
    for line in lines.format(model=tomlkit.string(saved or usual_name).as_string()).split("\n"):
        print(f"    {printable(line)}")
