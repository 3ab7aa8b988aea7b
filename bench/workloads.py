"""The prompts."""

from dataclasses import replace

from .servers import Job, Json


def chat(message: str, prefill: str = "") -> str:
    return f"<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n{prefill}"


def token_prompt(length: int) -> list[int]:
    """Ordinary tokens, so that both servers get exactly this many."""
    return [300 + index * 7919 % 20000 for index in range(length)]


STORY = Job(chat("Write a long story about a lighthouse keeper."), tokens=128)
STORIES = [
    replace(STORY, prompt=chat(f"Write a long story about {subject}."))
    for subject in ["a lighthouse keeper", "a fox in winter", "the last train", "two sisters"]
]

INVOICE_FIELDS = {
    "invoice_number": "string",
    "invoice_date": "string",
    "due_date": "string",
    "vendor_name": "string",
    "customer_name": "string",
    "payment_terms": "string",
    "currency": "string",
    "subtotal": "integer",
    "tax_amount": "integer",
    "total_amount": "integer",
}
INVOICE_SCHEMA: Json = {
    "type": "object",
    "properties": {name: {"type": kind} for name, kind in INVOICE_FIELDS.items()},
    "required": list(INVOICE_FIELDS),
    "additionalProperties": False,
}
INVOICE = Job(
    chat(
        "Extract this invoice as JSON.\n\nInvoice A-17, dated May 3, due June 2.\n"
        "From: Acme Tools\nTo: Blue Farm\nTerms: Net 30\n"
        "Subtotal: 400 USD\nTax: 80 USD\nTotal: 480 USD"
    ),
    tokens=400,
    endless=False,
    greedy=True,
    schema=INVOICE_SCHEMA,
)

PASSAGE = (
    "The harbour opens at six, when the first boats come back with the night's catch. Buyers walk "
    "along the quay with notebooks, and the auction begins as soon as the crates are weighed. By "
    "eight the best fish is on its way inland, packed in ice, while gulls fight over what remains. "
    "The crews wash the decks, mend their nets and go home to sleep. In the afternoon the town "
    "belongs to visitors, who photograph the painted houses and complain about the wind. Only "
    "toward evening do the engines start again, one after another, and the lights move slowly out "
    "past the breakwater until nobody can tell them from the stars. "
)
COPY = Job(
    chat(f"Repeat this text word for word.\n\n{PASSAGE}", prefill="The harbour opens"),
    tokens=110,
    greedy=True,
)
