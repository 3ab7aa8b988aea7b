import type { ComponentChildren } from "preact";
import { ProblemNote } from "./ProblemNote.tsx";
import { GENERAL, type PlacedProblem, ShownProblem, useProblemAt } from "./places.ts";

interface Props {
  class: string;
  problem?: PlacedProblem;
  onSubmit?: () => void;
  children: ComponentChildren;
}

/** A view's form. Ctrl+Enter submits it from any field. */
export function Form({ problem, onSubmit, children, ...attributes }: Props) {
  return (
    <form
      {...attributes}
      noValidate
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit?.();
      }}
      onKeyDown={(event) => {
        if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
        event.preventDefault();
        onSubmit?.();
      }}
    >
      <ShownProblem.Provider value={problem}>{children}</ShownProblem.Provider>
    </form>
  );
}

export function GeneralProblem() {
  return <ProblemNote problem={useProblemAt(GENERAL)} />;
}
