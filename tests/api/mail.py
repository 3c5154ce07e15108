"""What an SMTP server of a test's own has received."""

import email
import email.policy

from perdure.testing import eventually


class Mailbox:
    def __init__(self):
        self.port, self.messages, self.refusals = 0, [], 0

    def address(self, to):
        return f"mailto://127.0.0.1:{self.port}?from=perdure@example.com&to={to}"

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            self.refusals -= 1
            return "451 Try again later"
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    async def has(self, count):
        await eventually(lambda: len(self.messages) >= count)
        return self.messages
