"""Making users' text safe to show."""


def printable(text: str) -> str:
    """Users' text, such as a file's name, with nothing left that a terminal would act on."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
