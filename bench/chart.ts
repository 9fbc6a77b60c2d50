const TITLES: Record<string, string> = {
  throughput: "Runs a second, 256 callers (more is better)",
  latency: "One Run of 5 Turns, ms (less is better)",
  long: "One Run of 200 Turns, ms (less is better)",
};
const ROW = 22;
const LABEL_WIDTH = 170;
const BAR_WIDTH = 400;

/** A panel of bars for each case, as SVG. */
export function chartOf(results: { system: string; name: string; median: number }[]): string {
  const shapes: string[] = [];
  let y = 0;
  for (const name of new Set(results.map((result) => result.name))) {
    const bars = results.filter((result) => result.name === name);
    const longest = Math.max(...bars.map(({ median }) => median));
    shapes.push(`<text x="12" y="${(y += ROW * 1.5)}" font-weight="bold">${TITLES[name]}</text>`);
    for (const { system, median } of bars) {
      const width = Math.max(1, Math.round((median / longest) * BAR_WIDTH));
      const figure = median.toLocaleString("en-US", { maximumFractionDigits: median < 100 ? 1 : 0 });
      const fill = system.startsWith("Runnel") ? "#0b6bcb" : "#9aa4af";
      shapes.push(
        `<text x="12" y="${(y += ROW)}">${system}</text>`,
        `<rect x="${LABEL_WIDTH}" y="${y - 13}" width="${width}" height="16" fill="${fill}"/>`,
        `<text x="${LABEL_WIDTH + width + 6}" y="${y}">${figure}</text>`,
      );
    }
  }
  const size = `width="${LABEL_WIDTH + BAR_WIDTH + 60}" height="${y + ROW}"`;
  const open = `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13" fill="#1c2430">`;
  return [open, `<rect ${size} fill="#fff"/>`, ...shapes, "</svg>\n"].join("\n");
}
