// Single-key shortcuts that leave typing, buttons and the browser's own keys alone.

const TYPED_IN = "input:not([type=checkbox], [type=file]), textarea, select";
const PRESSED_BY_ENTER = "button:not([aria-selected=true]), a, summary, [type=file]";

/** On a keyboard with no Latin letters, a key goes by its place. */
function nameOf({ key, code }) {
  if (key.length > 1) return key;
  return (/^[ -~]$/.test(key) ? key : code.replace(/^(Key|Digit)/, "")).toLowerCase();
}

/** `actions` are by the name of a key, with letters in lower case. */
export function keyHandler(actions) {
  return (event) => {
    const key = nameOf(event);
    if (!Object.hasOwn(actions, key) || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches(TYPED_IN) || (key === "Enter" && event.target.matches(PRESSED_BY_ENTER))) return;
    event.preventDefault();
    if (!event.repeat || key.startsWith("Arrow")) actions[key](event); // a held Enter must not confirm rows unseen
  };
}
