import { useMemo, useState } from "preact/hooks";
import type { SearchNode } from "../api/types.ts";
import { count, decimal, percent } from "../format.ts";
import { shadeOf } from "../tokens/Shades.tsx";
import { spell } from "../tokens/spelling.ts";
import { branchThrough, columnsOf, type Limb } from "./limbs.ts";
import { textDecoder } from "./written.ts";

const limbId = ({ column, row }: Limb) => `limb-${column}-${row}`;

/** Every branch that a search followed. */
export function SearchTree({ tree }: { tree: SearchNode[] }) {
  const columns = useMemo(() => columnsOf(tree), [tree]);
  const [picked, setPicked] = useState(columns[0][0]);
  const branch = branchThrough(picked);
  const dropped = columns.flat().filter(({ children, isKept }) => !children.length && !isKept);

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
          It dropped {dropped.length === 1 ? "1 branch" : `${dropped.length} branches`}, and kept
          the top row. Pick a token to read its branch.
        </p>
      </header>
      <div
        class="limbs"
        role="tree"
        aria-label="Branches of the search"
        aria-activedescendant={limbId(picked)}
        tabIndex={0}
        onKeyDown={onKeyDown}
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
      <BranchText branch={branch} />
    </section>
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

function BranchText({ branch }: { branch: Limb[] }) {
  const nodes = branch.flatMap((limb) => limb.nodes);
  const total = nodes.reduce((sum, { logprob }) => sum + logprob, 0);
  return (
    <div class="branch-text" role="status">
      <p class="hint">
        <b>{nodes.at(-1)?.kept ? "The result" : "Dropped"}</b> · {count(nodes.length, "token")} ·
        logprob {decimal(total)} in all, and {decimal(total / nodes.length)} on average
      </p>
      <p>{nodes.map(textDecoder()).join("")}</p>
    </div>
  );
}
