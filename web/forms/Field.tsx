import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import { Problem } from "../api/problem.ts";
import { ProblemNote } from "./ProblemNote.tsx";
import { Prose } from "./Prose.tsx";
import { useProblemAt } from "./places.ts";

export interface ControlProps {
  id: string;
  "aria-invalid": boolean;
  "aria-describedby": string;
}

interface Props {
  label: string;
  place: string;
  hint?: string;
  required?: boolean;
  /** `inline` puts the label beside the control, and `bare` keeps it for screen readers only. */
  layout?: "stacked" | "inline" | "bare";
  children: (control: ControlProps) => ComponentChildren;
}

/** A control with its label, its hint, and the problem that belongs to it. */
export function Field({ label, place, hint, required, layout = "stacked", children }: Props) {
  const id = useId();
  const problem = withoutIndex(useProblemAt(place));
  const described = `${id}-hint ${id}-problem`;
  return (
    <div class={`field ${layout}`}>
      <div class={layout === "bare" ? "unseen" : "label"}>
        <label for={id}>{label}</label>
        {required && <small>required</small>}
      </div>
      {children({ id, "aria-invalid": !!problem, "aria-describedby": described })}
      {!!hint && (
        <p class="hint" id={`${id}-hint`}>
          <Prose text={hint} />
        </p>
      )}
      <ProblemNote problem={problem} id={`${id}-problem`} />
    </div>
  );
}

/** The server counts rows from 0 and the page from 1, so its `messages[1]: ` would mislead. */
function withoutIndex(problem?: Problem): Problem | undefined {
  return problem && new Problem(problem.message.replace(/^\w+\[\d+\]: /, ""), problem.details);
}
