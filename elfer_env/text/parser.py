"""The move that a language model's reply settles on."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any, Literal, TypeAlias

from elfer_env.core.cards import COLOURS, NUMBERS
from elfer_env.errors import ElferError, quoted

#: Each is a text, or messages of which the last counts.
Completions: TypeAlias = Sequence[str | Sequence[Mapping[str, Any]]]
#: What was asked for.
Kind: TypeAlias = Literal["move", "guess", "call"]

#: An answer stands at the end, so only this many characters are read.
MAX_REPLY = 20_000
#: And a move stands within this many of the words that lead up to it.
_NEAR = 300

_COLOUR = "|".join(COLOURS)
_MOVE = re.compile(
    rf"\b(?:(?P<colour>{_COLOUR}|[rygb])[ _-]?0?(?P<number>\d\d?)"
    rf"|(?P<before>\d\d?) (?:of )?(?P<after>{_COLOUR})s?"
    r"|(?P<end>end(?:ing|s)?[ _-]?(?:my |the |your )?turn|pass|^\W*end(?=\W*$))|(?P<draw>draw))\b"
)
# Not a part of a sum or of a decimal, and not a seat's number.
_GUESS = re.compile(r"(?<![\w.-])(?<!\d,)(?<!player )\d{1,4}(?:\.0+)?(?![.,]?\d|\w| ?[*×x+/] ?\d)")
_CALL = re.compile(
    r"\bcall[ _-]?([1-8])\b|^\W*([1-8])(?=\W*$)|\b(?:(?:stay|remain) )?silen(?:t|ce)\b"
)
_MARKUP = re.compile(
    r"\\(?:text\w*|math\w+) ?\{|[`$\"“”]|(?<!\d )\*|\*(?! \d)|\\(?=_)|(?<!\w)_+|(?<=[^\W_])_+(?!\w)"
)
_NOUN = r"(?:move|answer|guess|action|choice)"
#: A label stands at the start of a line or sentence, after a tag, or as a key of JSON.
_START = r"(?:^|[.!?{,>] ?)[#>\- ]{0,9}"
#: The label that the prompt asks for, or one that says it is final, outranks those like it.
_LABELS = [
    re.compile(_START + label + " ?[:=]", re.M)
    for label in (
        "(?:my |the )?(?:move|final " + _NOUN + ")",
        "(?:(?:my|the|final|best|chosen) ){0,3}" + _NOUN,
    )
]
#: How open models begin and end their reasoning, if the server leaves it in the text.
_REASONING = [
    (
        r"<(?:\w+:)?(?:think|thinking|thought|reasoning)>",
        r"</(?:\w+:)?(?:think\w*|thought|reasoning)>",
    ),
    (r"\[think\]", r"\[/think\]"),  # Mistral
    ("◁think▷", "◁/think▷"),  # Kimi
    (r"<\|start_thinking\|>", r"<\|end_thinking\|>"),  # Cohere
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    (r"<\|channel\|>analysis", r"<\|channel\|>final"),  # gpt-oss
    (r"\A(?-i:analysis(?=[A-Z]))", "assistantfinal"),  # gpt-oss without its special tokens
    ("here(?: is|'s) my thought process:", "here(?: is|'s) my response:"),  # Granite
]
_BEGINS, _ENDS = (re.compile("|".join(marks), re.I) for marks in zip(*_REASONING, strict=True))
_SPECIAL_TOKEN = re.compile(r"<\|\w{1,30}\|>|</?response>")
_FRAMED = re.compile(r"\\boxed ?\{([^{}]*)|<(?:answer|move)>([^<]*)|\[([^\[\]]*)\]")
_CHOOSING = re.compile(
    rf"\b(?:(?:{_NOUN}|best)(?: is:?| ?:)|so|i(?:'ll| will| shall)?"
    r"(?: play| lay| choose| pick| take| guess| say| go with)?)(?: the| card)* "
)
_DOUBT = re.compile(
    r"\b(?:not|never|cannot|avoid|instead of|rather than|if|alternative|other|next|opponent)\b"
    r"|n't\b|\?"
)


def _named(text: str, kind: Kind) -> Iterator[tuple[str, re.Match[str]]]:
    for match in {"move": _MOVE, "guess": _GUESS, "call": _CALL}[kind].finditer(text):
        if kind == "guess":
            yield str(int(float(match[0]))), match
        elif kind == "call":
            yield f"CALL_{match[1] or match[2]}" if match.lastindex else "SILENT", match
        elif match["end"] or match["draw"]:
            yield "END_TURN" if match["end"] else "DRAW", match
        elif 1 <= (number := int(match["number"] or match["before"])) <= NUMBERS:
            yield f"{(match['colour'] or match['after'])[0].upper()}{number}", match


def _leading(text: str, kind: Kind, alone: bool = False) -> str | None:
    """The move that `text` begins with; if `alone`, only when no word follows."""
    name, match = next(_named(text, kind), (None, None))
    if match is None:
        return None
    around = text[: match.start()] + (text[match.end() :] if alone else "")
    return None if re.search(r"\w", around) else name


def _only(text: str, kind: Kind) -> str | None:
    names = {name for name, _ in _named(text, kind)}
    return names.pop() if len(names) == 1 and not _DOUBT.search(text) else None


def _answers(said: str, kind: Kind) -> Iterator[str | None]:
    """What each way of answering gives, the surest first, and of each the latest."""
    for label in (each for kind in _LABELS for each in reversed([*kind.finditer(said)])):
        line, _, below = said[label.end() : label.end() + _NEAR].partition("\n")
        yield _leading(line, kind) or _only(line, kind)
        yield None if line.strip() else _leading(below.strip().partition("\n")[0], kind, True)
    yield from (_only("".join(frame), kind) for frame in reversed(_FRAMED.findall(said)))
    sentences = re.findall(r"[^\n.!?]+\??", re.sub(r"(?<=\d)\.(?=\d)", ",", said))
    for sentence in reversed(sentences):
        for words in reversed([*_CHOOSING.finditer(sentence[-_NEAR:])]):
            if not (sentence.endswith("?") or _DOUBT.search(words.string[: words.start()])):
                yield _leading(words.string[words.end() :], kind)
    yield from (_leading(line, kind, alone=True) for line in reversed(said.splitlines()))
    yield _only(" ".join(each for each in sentences if any(_named(each, kind))), kind)


def named_move(reply: str, kind: Kind = "move") -> str | None:
    """The name of the move, legal or not, or None if the reply settles on none."""
    if not isinstance(reply, str):
        raise ElferError(f"a reply must be text, not {quoted(reply)}")
    # Some chat templates open the reasoning themselves, so its end alone may show.
    said = _BEGINS.split(_ENDS.split(reply)[-1])[0][-MAX_REPLY:]
    said = unicodedata.normalize("NFKC", said).lower().replace("\u2019", "'")
    said = re.sub(r"[^\S\n]+", " ", _MARKUP.sub("", _SPECIAL_TOKEN.sub(" ", said)))
    said = re.sub(r"\bcall(?= ?[:=])", "move", said) if kind == "call" else said  # as a label
    return next(filter(None, _answers(said, kind)), None)


def named_moves(completions: Completions, *columns: Sized) -> list[str | None]:
    """For a reward function, whose `columns` of the data must have a row for each completion."""
    if isinstance(completions, str) or any(len(each) != len(completions) for each in columns):
        raise ElferError("give a list of completions, and a list of moves for each")
    try:
        texts = [c if isinstance(c, str) else c[-1]["content"] or "" for c in completions]
    except (KeyError, IndexError, TypeError):
        raise ElferError(f"a completion is a text or messages: {quoted(completions)}") from None
    return [*map(named_move, texts)]
