import { useRef, useState } from "preact/hooks";
import type { Stage } from "../settings/shape.ts";
import { Icon } from "../shell/Icon.tsx";
import { AddStage } from "./AddStage.tsx";
import { withStage } from "./chain.ts";
import { StageCard } from "./StageCard.tsx";

interface Props {
  chain: Stage[];
  /** The stages can be set and moved, but none added or removed. */
  fixed?: boolean;
  /** The names of the operator's stages, which run too. */
  policy?: string;
  /** Whether the model is a preset, whose settings hold where a field is empty. */
  hasPreset?: boolean;
  onChange: (chain: Stage[]) => void;
}

export function ChainEditor({ chain, fixed, policy, hasPreset, onChange }: Props) {
  const [isAdding, setAdding] = useState(false);
  const addButton = useRef<HTMLButtonElement>(null);
  const remove = (index: number) => {
    addButton.current?.focus({ preventScroll: true });
    onChange(chain.toSpliced(index, 1));
  };
  return (
    <section class="card" aria-label="Sampling chain">
      <header>
        <h2>Sampling chain</h2>
        {!fixed && (
          <button type="button" ref={addButton} onClick={() => setAdding(true)}>
            <Icon name="add" /> Add a stage
          </button>
        )}
      </header>
      <p class="terminal">{fixed ? "Your logits" : "The model's logits"}</p>
      <ol class="chain">
        {chain.map((stage, index) => (
          <StageCard
            key={stage.id}
            {...{ stage, index, hasPreset }}
            isLast={index === chain.length - 1}
            onChange={(changed) => onChange(chain.with(index, changed))}
            onMove={(to) => onChange(chain.toSpliced(index, 1).toSpliced(to, 0, stage))}
            onRemove={fixed ? undefined : () => remove(index)}
          />
        ))}
      </ol>
      <p class="terminal">The draw</p>
      {policy && (
        <p class="hint">
          The operator's policy runs too, after your plugins: <code>{policy}</code>. It can't be
          moved or removed.
        </p>
      )}
      {isAdding && (
        <AddStage
          chain={chain}
          onAdd={(stage) => onChange(withStage(chain, stage))}
          onClose={() => setAdding(false)}
        />
      )}
    </section>
  );
}
