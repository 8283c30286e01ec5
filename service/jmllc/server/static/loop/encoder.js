// The offer of a sentence encoder.

export const ENCODER_OFFER = "Use a language model too";

export function encoderCost({ installed }) {
  if (!installed) return "Whoever runs this service must first install it: `pip install '.[embeddings]'`.";
  return (
    "It needs fewer checked rows to get good. It is a download, once, of 90 MB for English or 480 MB for other languages, and tagging takes several times as " +
    "long. Your texts are not sent anywhere."
  );
}
