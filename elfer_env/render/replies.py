"""The move that a language model's reply settles on."""

import re
import unicodedata
from collections.abc import Iterator

from elfer_env.core.cards import COLOURS, NUMBERS
from elfer_env.errors import ElferError, quoted

#: An answer stands at the end, so only this many characters are read.
MAX_REPLY = 20_000

_COLOUR = "|".join(COLOURS)
_MOVE = re.compile(
    rf"\b(?:(?P<colour>{_COLOUR}|[rygb])[ _-]?0?(?P<number>\d\d?)"
    rf"|(?P<before>\d\d?) (?:of )?(?P<after>{_COLOUR})s?"
    r"|(?P<end>end(?:ing|s)?[ _-]?(?:my |the |your )?turn|pass|^\W*end(?=\W*$))|(?P<draw>draw))\b"
)
_GUESS = re.compile(r"(?<![\w.-])(?<!\d,)(?<!player )\d{1,4}(?:\.0+)?(?![.,]?\d|\w)")
_LABEL = re.compile(r"(?<!legal )\b(?:move|answer|guess|action|choice)(?: is\b ?:?| ?[:=])")
_FRAMED = re.compile(r"\\boxed ?\{([^{}]*)|<(?:answer|move)>([^<]*)|\[([^\[\]]*)\]")
_MARKUP = re.compile(r"\\(?:text\w*|math\w+) ?\{|[*`$\"“”]|\\(?=_)|(?<!\w)_+|(?<=[^\W_])_+(?!\w)")
_DOUBT = re.compile(r"\b(?:not|never|cannot|avoid|instead of|rather than|if)\b|n['\u2019]t\b|\?")


def _named(text: str, is_guess: bool) -> Iterator[str]:
    if is_guess:
        yield from (str(int(float(match[0]))) for match in _GUESS.finditer(text))
        return
    for match in _MOVE.finditer(text):
        if match["end"] or match["draw"]:
            yield "END_TURN" if match["end"] else "DRAW"
        elif 1 <= (number := int(match["number"] or match["before"])) <= NUMBERS:
            yield f"{(match['colour'] or match['after'])[0].upper()}{number}"


def named_move(reply: str, is_guess: bool = False) -> str | None:
    """The name of the move, legal or not, or None if the reply settles on none.

    The last `Move:` counts. Failing that, the last box or bracket with one move in it, and then a
    last sentence that names one move without doubting it. Nothing in `<think>` counts.
    """
    if not isinstance(reply, str):
        raise ElferError(f"a reply must be text, not {quoted(reply)}")
    said = reply.rpartition("</think>")[2].partition("<think>")[0][-MAX_REPLY:]
    said = _MARKUP.sub("", unicodedata.normalize("NFKC", said).lower())
    said = re.sub(r"[^\S\n]+", " ", said)
    labelled = _LABEL.split(said)[1:]
    # An explanation may follow the answer, and begin "this move is ...".
    exact = [
        text for label, text in zip(_LABEL.findall(said), labelled, strict=True) if ":" in label
    ]
    for text in reversed(exact or labelled):
        if move := next(_named(text.strip().partition("\n")[0], is_guess), None):
            return move
    frames = ["".join(match) for match in reversed(_FRAMED.findall(said))]
    sentences = re.findall(r"[^\n.!]*\w[^\n.!]*", re.sub(r"(?<=\d)\.(?=\d)", ",", said)[-1000:])
    for text in (*frames, *sentences[-1:]):
        if len(moves := {*_named(text, is_guess)}) == 1 and not _DOUBT.search(text):
            return moves.pop()
    return None
