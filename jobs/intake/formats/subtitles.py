"""Subtitles and the transcripts of calls, in SRT and WebVTT: what is said and by whom, without the times."""

import html
import re

from jobs.intake.content import Content, UnpackBudget
from jobs.intake.formats.text import decode

# A cue's number or name, if it has one, and its times.
_CUE_START = re.compile(r"(?:(?<=\n\n).+\n|^\d+\n)?^[\d:.,]+ *-+> *[\d:.,]+.*\n?", re.MULTILINE)
_NOT_SAID = re.compile(r"\n\n(?:NOTE|STYLE|REGION)\b.*(?:\n.+)*")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)? ([^<>]*)>")
_MARKUP = re.compile(r"</?(?:[biucv]|font|lang|ruby|rt)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")


def read(data: bytes, budget: UnpackBudget) -> Content:
    source = "\n\n" + "\n".join(map(str.strip, decode(data).splitlines()))
    head, *cues = _CUE_START.split(_NOT_SAID.sub("", source))
    said: list[str] = []
    speaker, shown = "", list[str]()
    for cue in cues:
        # Captions that roll show each line again in the next cue.
        before, shown = shown, _MARKUP.sub("", _VOICE.sub("", cue)).strip().splitlines()
        voice = found[1] if (found := _VOICE.search(cue)) else speaker
        if len(_VOICE.findall(cue)) > 1:
            said.append("\n" + _MARKUP.sub("", _VOICE.sub(r"\1: ", cue)).strip() + "\n")
            voice = ""
        elif words := " ".join(shown[1:] if voice == speaker and before and shown[:1] == before[-1:] else shown):
            runs_on = said and not said[-1].endswith((".", "!", "?", "。", "\n"))
            said.append(f"\n{voice}: {words}" if voice != speaker else f"{' ' if runs_on else chr(10)}{words}")
        speaker = voice
    return Content([html.unescape("".join(said)) if cues else head.strip().removeprefix("WEBVTT")])
