"""Plays the model when none is configured. It reads the PDF that it is sent, if that is like the sample."""

import re

from perdure.testing import ModelRequest, Script, reply
from perdure.testing.reply import Reply


def invoice(request: ModelRequest) -> Reply:
    pdf = b"".join(data for media_type, data in request.files if media_type == "application/pdf")
    text = "\n".join(re.findall(r"\((.*)\) Tj", pdf.decode("latin-1")))
    fields = dict(re.findall(r"(?m)^(Invoice|From|Account): (.+)$", text))
    amounts = re.findall(r"(?m)^(.+?) +\$([\d,]+\.\d\d)$", text)
    if len(fields) < 3 or not amounts:
        return reply.text(
            "The script reads only invoices like the sample. Set PERDURE_MODEL.", finish_reason="refusal"
        )
    *lines, total = [{"text": what, "cents": int(re.sub(r"\D", "", amount))} for what, amount in amounts]
    found = {"number": fields["Invoice"], "vendor": fields["From"], "account": fields["Account"]}
    return reply.json(found | {"lines": lines, "total_cents": total["cents"]})


SCRIPT: Script = {"invoice": invoice}
