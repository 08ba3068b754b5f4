"""Escapes text for a container's command or `env`, where $(NAME) is expanded and $$ is a dollar."""

import re

_EXPANDED = re.compile(r"\$(?=[($])|(?<=\$)\$(?!\{trialParameters\.)")


def escape_dollars(text: str) -> str:
    """Return `text` escaped, so that the trainer gets it unchanged but for its placeholders."""
    return _EXPANDED.sub("$$", text)
