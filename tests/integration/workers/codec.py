"""A team's payload codec, in each form that PERDURE_DATA_CONVERTER can name."""

from dataclasses import replace

from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import PayloadCodec


class Reversing(PayloadCodec):
    """Stands for encryption: nothing that it has encoded can be read without it."""

    async def encode(self, payloads):
        return [
            Payload(metadata={"encoding": b"reversed"}, data=p.SerializeToString()[::-1]) for p in payloads
        ]

    async def decode(self, payloads):
        return [
            Payload.FromString(p.data[::-1]) if p.metadata["encoding"] == b"reversed" else p for p in payloads
        ]


CODEC = Reversing()
CONVERTER = replace(pydantic_data_converter, payload_codec=CODEC)
