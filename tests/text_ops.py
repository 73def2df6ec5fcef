"""The tensorflow-text ops that a tokenizer may use: TF Serving links each of them."""

LINKED_TEXT_OPS = {
    "CaseFoldUTF8",
    "NormalizeUTF8",
    "FastWordpieceTokenizeWithOffsets",
    "SentencepieceOp",
    "SentencepieceTokenizeOp",
    "SentencepieceStringToIdOp",
}
