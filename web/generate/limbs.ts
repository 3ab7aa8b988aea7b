// Lays a search's tree out in columns, from its first tokens on the left to its last on the right.

import type { SearchNode } from "../api/types.ts";

/** Tokens that follow each other with no fork between them. */
export interface Limb {
  nodes: SearchNode[];
  parent?: Limb;
  children: Limb[];
  column: number;
  row: number;
  isKept: boolean;
}

/**
 * A column ends wherever any branch forks, so that equal positions stand below each other. The
 * result is the top row. Children are in their parents' order, so no two lines cross.
 */
export function columnsOf(tree: SearchNode[]): Limb[][] {
  const childrenOf = sortedChildren(tree);
  const columns: Limb[][] = [];
  let ends: { limb?: Limb; next: number[] }[] = [{ next: childrenOf.get(null) ?? [] }];
  while (ends.some(({ next }) => next.length)) {
    const forks = ends.some(({ limb, next }) => !limb || next.length > 1);
    if (forks) columns.push([]);
    ends = ends.flatMap(({ limb: before, next }) =>
      next.map((index) => {
        const limb = forks || !before ? addLimb(columns, tree[index].kept, before) : before;
        limb.nodes.push(tree[index]);
        return { limb, next: childrenOf.get(index) ?? [] };
      }),
    );
  }
  return columns;
}

function addLimb(columns: Limb[][], isKept: boolean, parent?: Limb): Limb {
  const column = columns.length - 1;
  const limb = { nodes: [], parent, children: [], column, row: columns[column].length, isKept };
  columns[column].push(limb);
  parent?.children.push(limb);
  return limb;
}

/** The result first, and then the branches that lasted longest. */
function sortedChildren(tree: SearchNode[]): Map<number | null, number[]> {
  const heights = tree.map(() => 0);
  for (const [index, { parent }] of [...tree.entries()].reverse()) {
    if (parent !== null) heights[parent] = Math.max(heights[parent], heights[index] + 1);
  }
  const order = [...tree.keys()].sort(
    (a, b) =>
      Number(tree[b].kept) - Number(tree[a].kept) ||
      heights[b] - heights[a] ||
      tree[b].logprob - tree[a].logprob,
  );
  const children = new Map<number | null, number[]>();
  for (const index of order) {
    children.set(tree[index].parent, [...(children.get(tree[index].parent) ?? []), index]);
  }
  return children;
}

/** The whole branch through a limb: all before it, and the longest way on. */
export function branchThrough(limb: Limb): Limb[] {
  const branch = [];
  for (let at: Limb | undefined = limb; at; at = at.parent) branch.unshift(at);
  for (let at = limb.children.at(0); at; at = at.children.at(0)) branch.push(at);
  return branch;
}
