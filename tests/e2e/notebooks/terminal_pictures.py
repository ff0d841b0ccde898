"""Runs a command on a real pty, and turns what a terminal emulator shows into a picture."""

import os
import sys
from contextlib import closing
from html import escape

import pexpect
import pyte

_COLOURS = {"default": "#d7dae0", "red": "#f47067", "green": "#57ab5a", "brown": "#e0b252", "blue": "#6cb6ff"}
_COLOURS |= {"magenta": "#dcbdfb", "cyan": "#56d4dd"}
_BACKGROUND = "#1c2128"
_DIM = b"\x1b[2m"


def screen_of(arguments, environment, *, until=None, interrupt=False, columns=100, rows=70):
    """The screen when the command has ended or, without `interrupt`, as soon as it shows `until`."""
    screen = pyte.Screen(columns, rows)
    parser = pyte.ByteStream(screen)
    environment = os.environ | environment | {"TERM": "xterm-256color", "PYTHONUTF8": "1"}
    command = ["-m", "ssepipe", *arguments]
    with closing(pexpect.spawn(sys.executable, command, dimensions=(rows, columns), env=environment)) as process:
        while process.expect([r"[\s\S]+", pexpect.EOF]) == 0:
            parser.feed(process.after.replace(_DIM, b"\x1b[5m"))  # pyte has no dim, so blink stands in for it
            if until and until in "".join(screen.display):
                if not interrupt:
                    break
                until = process.sendintr()
    return screen


def picture(page, screen):
    rows = max(number for number, line in enumerate(screen.display, 1) if line.strip())
    lines = ("".join(_cell(screen.buffer[y][x]) for x in range(screen.columns)) for y in range(rows))
    style = (
        f"display: inline-block; padding: 18px; background: {_BACKGROUND}; font: 13px/1.2 'DejaVu Sans Mono', monospace"
    )
    page.set_content(f'<pre style="{style}">' + "\n".join(lines) + "</pre>")
    return page.locator("pre").screenshot()


def _cell(cell):
    colour = _COLOURS.get(cell.fg, _COLOURS["default"])
    styles = {
        f"color: {colour}": True,
        f"color: {_BACKGROUND}; background: {colour}": cell.reverse,
        "font-weight: bold": cell.bold,
        "font-style: italic": cell.italics,
        "text-decoration: underline": cell.underscore,
        "opacity: 0.6": cell.blink,
    }
    return f'<span style="{"; ".join(style for style, on in styles.items() if on)}">{escape(cell.data)}</span>'
