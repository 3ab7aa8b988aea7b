// Where a click moves the page, the second half of a double-click would land on something else.

let isIgnoring = false;

/** Ignores what is left of the present double-click, if it turns out to be one. */
export function ignoreRepeatedClicks(): void {
  isIgnoring = true;
}

function filter(event: MouseEvent): void {
  if (event.type === "mousedown" && event.detail === 1) isIgnoring = false;
  if (!isIgnoring || event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("mousedown", filter, { capture: true });
addEventListener("click", filter, { capture: true });
