import { useLayoutEffect, useRef } from "preact/hooks";
import { ParamFields } from "../forms/ParamFields.tsx";
import { ProblemNote } from "../forms/ProblemNote.tsx";
import { Prose } from "../forms/Prose.tsx";
import { pluginPlace, useProblemAt } from "../forms/places.ts";
import { RemoveButton } from "../forms/RemoveButton.tsx";
import type { Stage } from "../settings/shape.ts";
import { IconButton } from "../shell/Icon.tsx";
import { describe } from "./stages.ts";

interface Props {
  stage: Stage;
  index: number;
  isLast: boolean;
  hasPreset?: boolean;
  onChange: (stage: Stage) => void;
  onMove: (to: number) => void;
  onRemove?: () => void;
}

export function StageCard({ stage, index, isLast, hasPreset, onChange, onMove, onRemove }: Props) {
  const { id, kind, drafts } = stage;
  const about = describe(stage);

  // Moving an element drops its focus, which would strand someone at a keyboard.
  const pressed = useRef<HTMLElement | null>(null);
  useLayoutEffect(() => {
    pressed.current?.focus();
    pressed.current = null;
  }, [index]);
  const moveTo = (to: number) => (button: HTMLElement) => {
    pressed.current = button;
    onMove(to);
  };

  return (
    <li class={`stage ${kind}`} aria-label={id}>
      <header>
        <h3>{id}</h3>
        {kind === "plugin" && <span class="tag">plugin</span>}
        <div class="tools">
          <IconButton
            icon="up"
            label={`Move ${id} earlier`}
            disabled={index === 0}
            onClick={moveTo(index - 1)}
          />
          <IconButton
            icon="down"
            label={`Move ${id} later`}
            disabled={isLast}
            onClick={moveTo(index + 1)}
          />
          {onRemove && <RemoveButton subject={id} onRemove={onRemove} />}
        </div>
      </header>
      <p class="hint">
        <Prose text={about?.description ?? "This server doesn't offer you this stage."} />
      </p>
      <ParamFields
        params={about?.params ?? []}
        drafts={drafts}
        plugin={kind === "plugin" ? id : undefined}
        inherits={hasPreset && kind === "native"}
        onChange={(drafts) => onChange({ ...stage, drafts })}
      />
      <ProblemNote problem={useProblemAt(pluginPlace(id))} />
    </li>
  );
}
