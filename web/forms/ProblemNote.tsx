import { useEffect, useRef } from "preact/hooks";
import type { Problem } from "../api/problem.ts";
import { Icon } from "../shell/Icon.tsx";
import { Prose } from "./Prose.tsx";

export function ProblemNote({ problem, id }: { problem?: Problem; id?: string }) {
  const note = useRef<HTMLParagraphElement>(null);
  // On a phone the field at fault can be a screen away from the button.
  useEffect(() => {
    note.current?.scrollIntoView({ block: "nearest" });
  }, [problem?.message]);
  if (!problem) return null;
  return (
    <p class="problem" role="alert" id={id} ref={note}>
      <Icon name="warning" />
      <span>
        <Prose text={problem.message} />
      </span>
    </p>
  );
}
