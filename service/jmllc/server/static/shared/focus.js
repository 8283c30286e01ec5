// Keeping the keyboard's place when the control that has it is replaced.

const CONTROLS = "a, button, input, select, textarea, summary, [tabindex]";

const identity = (node) => `${node.tagName} ${node.dataset.key ?? (node.id || node.ariaLabel || node.textContent)}`;

/** When the focused control leaves `root`, its successor gets the focus as soon as it appears. */
export function keepFocus(root) {
  let last = null;

  function restore() {
    if (!last || last.isConnected || document.activeElement !== document.body) return;
    const [wanted, { selectionStart, selectionEnd }] = [identity(last), last];
    const twin = [...root.querySelectorAll(CONTROLS)].find((node) => identity(node) === wanted && node.offsetParent);
    twin?.focus({ preventScroll: true });
    if (selectionStart != null) twin?.setSelectionRange(selectionStart, selectionEnd);
  }

  document.addEventListener("focusin", ({ target }) => (last = target));
  document.addEventListener("pointerdown", ({ target }) => last?.contains(target) || (last = null));
  new MutationObserver(restore).observe(root, { subtree: true, childList: true, attributeFilter: ["hidden"] });
}
