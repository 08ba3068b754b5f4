"""Formats figures as Markdown."""

from collections.abc import Iterator, Mapping, Sequence


def markdown(
    corner: str, columns: Sequence[str], rows: Mapping[str, Sequence[str]]
) -> Iterator[str]:
    yield f"| {corner} | {' | '.join(f'`{name}`' for name in columns)} |"
    yield "|---" * (len(columns) + 1) + "|"
    for title, cells in rows.items():
        yield f"| {title} | {' | '.join(cells)} |"


def rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.12g}"
