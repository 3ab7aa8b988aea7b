/** How much of a result is shown, in pixels. The rest of the screen keeps its cause in view. */
const SHOWN = 400;
const MARGIN = 8;

/** Scrolls the page as little as it takes to show the element's beginning. */
export function bringIntoView(element: Element | null): void {
  if (!element) return;
  const { top } = element.getBoundingClientRect();
  const lowest = Math.max(innerHeight - SHOWN, innerHeight / 4);
  if (top < 0) scrollBy(0, top - MARGIN);
  else if (top > lowest) scrollBy(0, top - lowest);
}
