// The user's choices. They outlive the views, which are built anew for each model.

const memories = new Map();

/** The same object on every call with this name. It starts as `initial`. */
export function remembered(name, initial) {
  if (!memories.has(name)) memories.set(name, initial);
  return memories.get(name);
}
