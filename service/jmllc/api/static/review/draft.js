// One row's tags while they are being decided: what the model suggested, and the person's choices in their order.

/** With `answered`, the draft starts from those tags. */
export function newDraft(suggested, answered) {
  const decided = answered ? [...new Set([...suggested, ...answered])] : [];
  return { suggested, choices: decided.map((tag) => [tag, answered.includes(tag)]) };
}

export const withChoice = (draft, tag, isRight) => ({ ...draft, choices: [...new Map(draft.choices).set(tag, isRight)] });

/** Each tag that is suggested or decided, and whether it is ticked. A suggestion stands until it is removed. */
export const ticksOf = ({ suggested, choices }) => new Map([...suggested.map((tag) => [tag, true]), ...choices]);

export const tagsOf = (draft) => [...ticksOf(draft)].filter(([, ticked]) => ticked).map(([tag]) => tag);
