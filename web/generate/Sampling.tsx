import { useLayoutEffect, useState } from "preact/hooks";
import { ChainEditor } from "../chain/ChainEditor.tsx";
import { ParamFields } from "../forms/ParamFields.tsx";
import { findPreset } from "../settings/presets.ts";
import { change, settings } from "../settings/store.ts";
import { Icon } from "../shell/Icon.tsx";
import { policy, problem } from "./history.ts";
import { OPTIONS, samplingPlaces } from "./request.ts";

const state = settings.generate;

/** The chain and the options. In one column they fold, to keep the output near its button too. */
export function Sampling() {
  const { context, chain, options } = state.value;
  const [wasOpened, setOpened] = useState(false);
  const holdsProblem = samplingPlaces(state.value).some((place) => place === problem.value?.place);
  // It must stay open while the field is mended, which clears the problem.
  useLayoutEffect(() => {
    if (holdsProblem) setOpened(true);
  }, [holdsProblem]);
  const isOpen = wasOpened || holdsProblem;
  return (
    <div class="column sampling">
      <button type="button" class="fold" aria-expanded={isOpen} onClick={() => setOpened(!isOpen)}>
        <Icon name="next" />
        <b>Chain, length and seed</b>
        <span class="hint">{chain.map(({ id }) => id).join(", ")}</span>
      </button>
      <ChainEditor
        chain={chain}
        policy={policy.value}
        hasPreset={!!findPreset(context.model)}
        onChange={(chain) => change(state, { chain })}
      />
      <section class="card params" aria-label="Length and seed">
        <h2>Length and seed</h2>
        <ParamFields
          params={OPTIONS}
          drafts={options}
          onChange={(options) => change(state, { options })}
        />
      </section>
    </div>
  );
}

/** For a keyboard, which meets the output first. */
export function SkipToSampling() {
  const skip = () => {
    const buttons = document.querySelectorAll<HTMLElement>(".sampling button");
    [...buttons].find((button) => button.offsetParent)?.focus();
  };
  return (
    <button type="button" class="skip" onClick={skip}>
      Skip to the sampling chain
    </button>
  );
}
