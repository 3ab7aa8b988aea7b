import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** Says when its table is too wide: cut at a column's border, that would look complete. */
export function Scroller({ stages, children }: { stages: number; children: ComponentChildren }) {
  const box = useRef<HTMLElement>(null);
  const [overflows, setOverflows] = useState(false);
  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return;
    const observer = new ResizeObserver(() =>
      setOverflows(element.scrollWidth > element.clientWidth),
    );
    for (const part of [element, ...element.children]) observer.observe(part);
    return () => observer.disconnect();
  }, []);
  return (
    <>
      {overflows && <p class="notice">← Scroll sideways for all {stages} stages →</p>}
      <section
        class={`scroller ${overflows ? "overflows" : ""}`}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it
        tabIndex={0}
        aria-label="Candidates after each stage"
        ref={box}
      >
        {children}
      </section>
    </>
  );
}
