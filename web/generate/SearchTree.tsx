import { useMemo, useRef, useState } from "preact/hooks";
import type { SearchNode } from "../api/types.ts";
import { count, decimal, percent } from "../format.ts";
import { findPreset } from "../settings/presets.ts";
import { useOverflow } from "../steps/overflow.ts";
import { shadeOf } from "../tokens/Shades.tsx";
import { spell } from "../tokens/spelling.ts";
import { branchThrough, columnsOf, type Limb } from "./limbs.ts";
import type { Run } from "./run.ts";
import { textDecoder } from "./written.ts";

const SEARCHES = ["beam-search", "best-of", "smc"];

const limbId = ({ column, row }: Limb) => `limb-${column}-${row}`;

/** Every branch that a search followed. */
export function SearchTree({ run, tree }: { run: Run; tree: SearchNode[] }) {
  const columns = useMemo(() => columnsOf(tree), [tree]);
  const [picked, setPicked] = useState(columns[0][0]);
  const branch = branchThrough(picked);
  const dropped = columns.flat().filter(({ children, isKept }) => !children.length && !isKept);
  const branches = dropped.length === 1 ? "1 branch" : `${dropped.length} branches`;
  const isAlone = searchedAlone(run);
  const box = useRef<HTMLDivElement>(null);
  const overflows = useOverflow(box);

  const onKeyDown = (event: KeyboardEvent) => {
    const targets: Record<string, Limb | undefined> = {
      ArrowLeft: picked.parent,
      ArrowRight: picked.children[0],
      ArrowUp: columns[picked.column][picked.row - 1],
      ArrowDown: columns[picked.column][picked.row + 1],
      Home: branch[0],
      End: branch.at(-1),
    };
    if (!(event.key in targets) || event.altKey) return;
    event.preventDefault();
    const target = targets[event.key] ?? picked;
    setPicked(target);
    document
      .getElementById(limbId(target))
      ?.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  return (
    <section class="card search" aria-label="Search">
      <header>
        <h2>Search</h2>
        <p class="hint">
          {isAlone
            ? `It dropped ${branches}, and kept the top row.`
            : `It kept the top row, and ${branches} ${dropped.length === 1 ? "was" : "were"} dropped or taken back.`}{" "}
          Pick a token to read its branch.
        </p>
      </header>
      {overflows && <p class="notice">← Scroll sideways for the whole tree →</p>}
      <div
        class="limbs"
        role="tree"
        aria-label="Branches of the search"
        aria-activedescendant={limbId(picked)}
        tabIndex={0}
        onKeyDown={onKeyDown}
        ref={box}
      >
        {columns.map((limbs, column) => (
          <Column
            key={column}
            limbs={limbs}
            marked={branch[column]}
            isPicked={column === picked.column}
            onPick={setPicked}
          />
        ))}
      </div>
      <BranchText branch={branch} loss={isAlone ? "Dropped" : "Dropped or taken back"} />
    </section>
  );
}

/**
 * Whether no other plugin ran, which might have taken tokens back. The tree doesn't mark those, and
 * `usage` counts only the ones on the way to the result.
 */
function searchedAlone({ settings, tokens, totals }: Run): boolean {
  const stages = tokens.value.find(({ step }) => step)?.step?.stages;
  return (
    !totals?.usage.rewound_tokens &&
    !findPreset(settings.context.model) &&
    settings.chain.every(({ kind, name }) => kind === "native" || SEARCHES.includes(name)) &&
    !!stages?.every(({ name }) => !name.startsWith("policy:"))
  );
}

interface ColumnProps {
  limbs: Limb[];
  /** The one on the picked branch. */
  marked?: Limb;
  isPicked: boolean;
  onPick: (limb: Limb) => void;
}

function Column({ limbs, marked, isPicked, onPick }: ColumnProps) {
  const classOf = (limb: Limb) =>
    `${limb.isKept ? "kept" : "dropped"} ${limb === marked ? "marked" : ""}`;
  // A large tree has thousands of limbs, and picking one changes few columns.
  return useMemo(
    () => (
      <>
        <svg viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden="true">
          {limbs.toReversed().map((limb) => (
            <path key={limb.row} class={classOf(limb)} d={lineTo(limb)} />
          ))}
        </svg>
        <div>
          {limbs.map((limb) => (
            // biome-ignore lint/a11y/useFocusableInteractive: the tree holds the focus
            // biome-ignore lint/a11y/useKeyWithClickEvents: and takes the keys
            <div
              key={limb.row}
              id={limbId(limb)}
              role="treeitem"
              aria-level={limb.column + 1}
              aria-selected={isPicked && limb === marked}
              class={`${classOf(limb)} ${limb.children.length ? "" : "last"}`}
              onClick={() => onPick(limb)}
            >
              <span class="limb">{limb.nodes.map(tokenOf)}</span>
            </div>
          ))}
        </div>
      </>
    ),
    [limbs, marked, isPicked],
  );
}

/** The gap before a column is 1 wide, and each row is 1 high. */
function lineTo({ parent, row }: Limb): string {
  const [from, to] = [(parent?.row ?? 0) + 0.5, row + 0.5];
  return `M0 ${from}C0.6 ${from} 0.4 ${to} 1 ${to}`;
}

function tokenOf(node: SearchNode, index: number) {
  const [name, probability] = [spell(node), Math.exp(node.logprob)];
  return (
    <span key={index} data-shade={shadeOf(probability)} title={`${name} ${percent(probability)}`}>
      {name.replace(/^␣(?=[^␣])/, " ")}
    </span>
  );
}

function BranchText({ branch, loss }: { branch: Limb[]; loss: string }) {
  const nodes = branch.flatMap((limb) => limb.nodes);
  const total = nodes.reduce((sum, { logprob }) => sum + logprob, 0);
  return (
    <div class="branch-text" role="status">
      <p class="hint">
        <b>{nodes.at(-1)?.kept ? "The result" : loss}</b> · {count(nodes.length, "token")} · logprob{" "}
        {decimal(total)} in all, and {decimal(total / nodes.length)} on average
      </p>
      <p>{nodes.map(textDecoder()).join("")}</p>
    </div>
  );
}
