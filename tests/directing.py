"""A scripted model that does what its run's input spells out, for tests of memory and residents."""

import re

from perdure.examples.scripted import find
from perdure.testing import reply


class Director:
    """`director["some message"] = [reply, ...]`. After those, it answers with the last tool's result."""

    def __init__(self):
        self._plays = {}
        self.prompts = {}

    def __setitem__(self, text, replies):
        self._plays[text] = replies

    def __call__(self, request):
        if request.agent == "upkeep":
            return self._plays["upkeep"][0]
        given = find(request.text, "kind", "at") if '"kind"' in request.text else find(request.text, "text")
        text = given.get("text") or given["name"]
        self.prompts[text] = request.text
        replies = self._plays.get(text, [])
        if request.turn < len(replies):
            play = replies[request.turn]
            return play(request) if callable(play) else play
        return request.results[-1] if request.results else "Okay."

    def recalled(self, text):
        """The records in the last prompt for a message, each without its brackets."""
        return re.findall(r"^- \[m_\w+, [^\]]*\] (.*)$", self.prompts[text], re.MULTILINE)


def remember(subject, text, **more):
    return reply.call("remember", subject=subject, text=text, **more)
