import { catalogue } from "../api/catalogue.ts";
import { Prose } from "../forms/Prose.tsx";
import { stage } from "../settings/defaults.ts";
import type { Stage } from "../settings/shape.ts";
import { ignoreRepeatedClicks } from "../shell/clicks.ts";
import { Dialog } from "../shell/Dialog.tsx";
import { missingNatives } from "./chain.ts";
import { describe } from "./stages.ts";

interface Props {
  chain: Stage[];
  onAdd: (stage: Stage) => void;
  onClose: () => void;
}

export function AddStage({ chain, onAdd, onClose }: Props) {
  const groups = {
    Plugins: (catalogue.value?.plugins ?? []).map(({ name }) => stage("plugin", name)),
    "Built in": missingNatives(chain),
  };
  const offered = Object.entries(groups).filter(([, stages]) => stages.length);
  return (
    <Dialog title="Add a stage" onClose={onClose}>
      {(close) =>
        offered.map(([title, stages]) => (
          <section key={title} class="offers">
            <h3>{title}</h3>
            {stages.map((offer) => (
              <button
                type="button"
                key={offer.name}
                onClick={() => {
                  ignoreRepeatedClicks();
                  close();
                  onAdd(offer);
                }}
              >
                <b>{offer.name}</b>{" "}
                <span class="hint">
                  <Prose text={describe(offer)?.description ?? ""} />
                </span>
              </button>
            ))}
          </section>
        ))
      }
    </Dialog>
  );
}
