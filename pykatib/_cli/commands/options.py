"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Name = Annotated[str, typer.Argument(metavar="NAME")]
State = Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds local runs.")]
Output = Annotated[
    Literal["text", "json"], typer.Option("--output", "-o", help="What goes to standard output.")
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="Use this kubectl context.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]
ConfigFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="katib-config.yaml, for its plugins.")
]
