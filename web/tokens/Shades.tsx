/** The least probability of each shade. Each has its own underline too, for those who see no colour. */
const FLOORS = [0.75, 0.4, 0.1, 0.01, 0];

export function shadeOf(probability: number): number {
  return FLOORS.findIndex((floor) => probability >= floor);
}

export function ShadeLegend() {
  return (
    <p class="legend">
      <span>The model's probability</span>
      <span class="shades">
        {FLOORS.map((floor, shade) => (
          <span key={floor} data-shade={shade}>
            {floor ? `≥${100 * floor}%` : `<${100 * FLOORS[shade - 1]}%`}
          </span>
        ))}
      </span>
    </p>
  );
}
