"""Small helpers for messages."""


def printable(text: str) -> str:
    """Control and format characters become visible escapes; line breaks stay."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("ch", "s")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def elided(text: str, length: int = 48) -> str:
    """Converters join the names of all the layers in a tensor; the start says enough."""
    return text if len(text) <= length else text[: length - 3] + "..."
