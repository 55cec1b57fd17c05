// Line icons on a grid of 24. They are decoration: each stands beside words, or in a button with a label.
import { html } from "./preact.js";

const circle = (x, y, radius) => `M${x - radius} ${y}a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;

const PATHS = {
  admin: `${circle(9, 8.5, 3.5)}M2.5 19.5a6.5 6.5 0 0 1 13 0M15.5 5.3a3.5 3.5 0 0 1 0 6.4M18 14.3a6.5 6.5 0 0 1 3.5 5.2`,
  area: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  back: "M19 12H5M11 6l-6 6 6 6",
  bell: "M5 17h14l-1.5-2.5V10a5.5 5.5 0 0 0-11 0v4.5zM10 20.5h4",
  calendar: "M4 6h16v14H4zM4 10.5h16M8.5 3.5v4M15.5 3.5v4",
  camera: "M3 7h12v10H3zM15 11l6-3v8l-6-3",
  case: "M3.5 19V5.5h6l2 2.5h9v11z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  chevron: "M7 10l5 5 5-5",
  clock: `${circle(12, 12, 8.5)}M12 7.5V12l3 2`,
  cross: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  download: "M12 4v11M7.5 10.5L12 15l4.5-4.5M5 19.5h14",
  filter: "M4 7h16M7 12h10M10 17h4",
  help: `${circle(12, 12, 9)}M9.5 9.8a2.5 2.5 0 1 1 3.6 2.2c-.7.4-1.1.9-1.1 1.7M12 16.8v.1`,
  keep: "M7 4h10v16l-5-3.8L7 20z",
  pause: "M9 6v12M15 6v12",
  photo: `M4 5h16v14H4zM4 16.5l5-4.5 4 3.5 2.5-2 4.5 3.5${circle(15.5, 9.2, 0.8)}`,
  play: "M8 5.5v13l10.5-6.5z",
  plus: "M12 5v14M5 12h14",
  question: "M8.5 9a3.5 3.5 0 1 1 5.2 3c-1.1.6-1.7 1.3-1.7 2.5M12 18.5v.1",
  route: `${circle(6, 18, 2)}${circle(18, 6, 2)}M8 18h7a3 3 0 0 0 0-6H9a3 3 0 0 1 0-6h7`,
  search: `${circle(10.5, 10.5, 6.5)}M15.5 15.5L20 20`,
  shield: "M12 3.5l7 2.5v5.5c0 4.3-2.8 7.3-7 9-4.2-1.7-7-4.7-7-9V6zM9 12l2.2 2.2L15 10",
  timeline: "M4 7h7M9 12h11M6 17h9",
  unknown: "M7 12h10",
  warning: "M12 4l9 15.5H3zM12 10v4.5M12 17v.1",
  witness: "M4 5h16v11h-9l-4.5 3.5V16H4z",
};

export const Icon = ({ name }) => html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
