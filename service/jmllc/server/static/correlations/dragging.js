// Telling a drag from a click or a hover.

const SLACK = 4; // pixels that a click may wander

/** `onGrab` is called as a drag may begin, and returns the function that takes its offset, or null to refuse it. */
export function pointerGestures(node, { onHover, onClick, onGrab }) {
  let press = null;

  node.addEventListener("pointerdown", ({ clientX, clientY, pointerId, button }) => {
    press = { clientX, clientY, onDrag: button === 0 && onGrab(), hasMoved: false };
    if (press.onDrag) node.setPointerCapture(pointerId);
  });
  node.addEventListener("pointermove", (event) => {
    if (!press?.onDrag || !node.hasPointerCapture(event.pointerId)) return onHover(event);
    const [right, down] = [event.clientX - press.clientX, event.clientY - press.clientY];
    press.hasMoved ||= Math.hypot(right, down) > SLACK;
    if (press.hasMoved) press.onDrag(right, down);
  });
  node.addEventListener("click", (event) => press?.hasMoved || onClick(event));
}
