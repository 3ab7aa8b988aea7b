/** The share of the screen that a result gets at the least, so that its cause stays in view too. */
const SHARE = 0.5;
const MARGIN = 8;

/** Scrolls the page as little as it takes to show the element's beginning. */
export function bringIntoView(element: Element | null): void {
  if (!element) return;
  const { top } = element.getBoundingClientRect();
  const lowest = innerHeight * (1 - SHARE);
  if (top < 0) scrollBy(0, top - MARGIN);
  else if (top > lowest) scrollBy(0, top - lowest);
}
