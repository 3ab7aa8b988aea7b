import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import { useOverflow } from "./overflow.ts";

/** Says when its table is too wide: cut at a column's border, that would look complete. */
export function Scroller({ stages, children }: { stages: number; children: ComponentChildren }) {
  const box = useRef<HTMLElement>(null);
  const overflows = useOverflow(box);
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
