import {svg} from '../dom.js';

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const STROKES = {
  calendar: 'M3 5h14v12H3zM3 9h14M7 3v3M13 3v3',
  agreements: 'M5 2.5h7l3.5 3.5v11.5H5zM8 10h5M8 13.5h5',
  book: `${ring(10, 10, 7.5)}M10 6.5v7M6.5 10h7`,
  sites: 'M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.5M6 14h.5',
  markets: 'M3 3v14h14M6 12.5l3.5-4 3 2.5L17 5.5',
  accounts: 'M2.5 5h15v10.5h-15zM2.5 8.5h15M5.5 12.5h3',
  registry: `${ring(9, 9, 5.5)}M13 13l4.5 4.5`,
  teams: `${ring(7.5, 7, 3)}M2 17c0-6 11-6 11 0M13 4c3.5.5 3.5 5.5 0 6M15.5 13c1.5.8 2.5 2 2.5 4`,
  usage: 'M4 17v-6M10 17V3M16 17V8',
  notifications: 'M3.5 14.5h13L15 12V8a5 5 0 0 0-10 0v4zM8.5 17h3',
  theme: 'M16.5 12A7 7 0 0 1 8 3.5a7 7 0 1 0 8.5 8.5z',
  leave: 'M8 3.5H4v13h4M9 10h8M14 7l3 3-3 3',
  earlier: 'M12 5l-5 5 5 5',
  later: 'M8 5l5 5-5 5',
  in: 'M10 5v10M5 10h10',
  out: 'M5 10h10',
  file: 'M10 13V3.5M6.5 7L10 3.5 13.5 7M3.5 12.5v4h13v-4',
};

export const icon = name => svg('svg.icon', {viewBox: '0 0 20 20', 'aria-hidden': 'true'}, svg('path', {d: STROKES[name]}));
