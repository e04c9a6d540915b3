const THEME = `
:root { color-scheme: light; --page: #fff; --panel: #f5f6f8; --ink: #1a1f27; --muted: #596270; --line: #dde1e7;
  --good: #136c34; --bad: #b7202b; --warn: #8a5600; --accent: #2563c9 }
@media screen and (prefers-color-scheme: dark) {
  :root { color-scheme: dark; --page: #12151a; --panel: #1b2028; --ink: #e7eaef; --muted: #9ea8b6; --line: #2f3642;
    --good: #5fd08a; --bad: #ff8a8a; --warn: #ecb64e; --accent: #7fb0ff }
}
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact }
body { margin: 0; background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
main { max-width: 62rem; margin: 0 auto; padding: 2.25rem 1.5rem 4rem }
h1 { margin: 0; font-size: 1.9rem; line-height: 1.2 }
h2 { margin: 2.25rem 0 .6rem; font-size: 1.1rem }
p { margin: .5rem 0 }
header p { margin: .15rem 0 }
a { color: var(--accent) }
code { font: .92em ui-monospace, monospace }
small { display: block; color: var(--muted); font-size: .85rem }
ul { margin: .5rem 0; padding-left: 1.2rem }
li { margin: .3rem 0 }
dl, dd, figure { margin: 0 }
dt { color: var(--muted) }
.kind { color: var(--muted); font-size: .8rem; font-weight: 600; letter-spacing: .06em; text-transform: uppercase }
.good { color: var(--good) } .bad { color: var(--bad) } .warn { color: var(--warn) } .muted { color: var(--muted) }
span.good, span.bad, span.warn { font-weight: 600 }
section > p > .muted { font-size: .85rem }
`;

const LAYOUT = `
.verdict { margin: 1.25rem 0 1rem; padding: .9rem 1.15rem; border-left: 6px solid; border-radius: 6px;
  background: color-mix(in srgb, currentColor 9%, var(--page)) }
.verdict strong { font-size: 1.35rem }
.verdict p { margin: .2rem 0 0; color: var(--ink) }
.verdict .hint { margin-top: .5rem; font-style: italic }
.subject { margin-bottom: 1rem }
.subject .facts > div { grid-template-columns: 6rem 1fr; padding: .1rem 0; border: 0 }
summary { margin: 2.25rem 0 .6rem; cursor: pointer }
summary h2 { display: inline }
li > small { font-size: .92rem }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(30%, 1fr)); gap: .75rem }
.figures > div { padding: .8rem 1rem; border: 1px solid var(--line); border-radius: 6px }
.figures dt, .figures dd { font-size: .85rem; color: var(--muted) }
.figures.of-4 { grid-template-columns: 1fr 1fr }
.figures dd + dd { margin-top: .2rem }
.basis { display: inline-block }
.figures b { margin-right: .2rem; font-size: 1.65rem; font-weight: 650; color: var(--ink) }
.facts > div { display: grid; grid-template-columns: 10rem 1fr; gap: 0 1rem; padding: .35rem 0; border-top: 1px solid var(--line) }
table { width: 100%; border-collapse: collapse }
th, td { padding: .4rem 1rem .4rem 0; text-align: left; vertical-align: baseline }
tr > :last-child { padding-right: 0 }
th { white-space: nowrap }
td { min-width: 5.5rem }
.short { white-space: nowrap }
thead { color: var(--muted); font-size: .8rem }
tbody tr { border-top: 1px solid var(--line) }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
`;

const CHARTS = `
i { background-color: var(--hue, #8b94a1) }
.detect { --hue: #9a6fd0 } .decide { --hue: #cf6fa8 } .provision { --hue: #7686a3 } .fetch { --hue: #3b82e0 }
.load { --hue: #22a5c4 } .replay, .recover { --hue: #e08a2e } .verify { --hue: #2ba386 }
.startup { --hue: #6aa842 } .cutover { --hue: #a8963a }
i.declared { background-image: repeating-linear-gradient(135deg, transparent 0 4px, #fff8 4px 6px) }
i.pale { opacity: .3 }
.timeline tbody th { font-weight: 600 }
.timeline td { white-space: nowrap }
.timeline tr > :last-child { width: 100%; white-space: normal; vertical-align: top }
.axis, .track { position: relative; height: 1.2rem }
.axis span { position: absolute; padding-left: .25rem; border-left: 1px solid var(--line); white-space: nowrap }
.track { margin: .12rem 0; background: linear-gradient(90deg, var(--line) 1px, transparent 0) 0 / var(--tick) }
.track i { position: absolute; height: 100%; min-width: 2px; border-radius: 2px }
.path + .path { margin-top: 1.25rem }
.path figcaption { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 0 1rem }
.lane { position: relative; display: flex; height: 1.9rem; margin: .4rem 0 .5rem; background: var(--panel) }
.lane:has(.limit) { margin-bottom: 1.5rem }
.lane i { min-width: 2px }
.limit { position: absolute; top: -.25rem; bottom: -1.25rem; border-left: 2px solid var(--ink) }
.limit span { position: absolute; bottom: -.15rem; left: .3rem; font-size: .78rem; white-space: nowrap }
.limit.late span { left: auto; right: .4rem }
.window { margin: .6rem 0 }
.spans { display: flex; height: 1.9rem; border-radius: 3px; overflow: hidden }
.spans i { min-width: 2px }
.spans .lost, .spans .unproved { min-width: 5px }
.ends { display: flex; justify-content: space-between; gap: 1rem; margin: .15rem 0 .25rem; color: var(--muted); font-size: .78rem }
i.proved { --hue: #2b9a5b } i.no-primary { --hue: #7686a3 } i.idle { --hue: var(--line) }
i.unproved { --hue: #e0a02e; background-image: repeating-linear-gradient(135deg, transparent 0 4px, #fff9 4px 6px) }
i.lost { --hue: #d12f3a; background-image: repeating-linear-gradient(45deg, transparent 0 3px, #0006 3px 6px) }
.legend { display: flex; flex-wrap: wrap; gap: 0 1.1rem; margin: 0; padding: 0; list-style: none; font-size: .85rem }
.legend li { margin: .1rem 0 }
.legend i { display: inline-block; width: .75rem; height: .75rem; margin-right: .35rem; border-radius: 2px }
`;

const MEDIA = `
@media print, (max-width: 58rem) {
  .stacks { font-size: .9rem }
  .stacks th, .stacks .short, .stacks .number { min-width: 0; white-space: normal; overflow-wrap: normal }
}
@media screen and (max-width: 40rem) {
  main { padding: 1.25rem 1rem 2rem }
  .figures, .figures.of-4, .facts > div { grid-template-columns: 1fr }
  .stacks thead, .stacks td:empty, .timeline thead th, .timeline td:empty { display: none }
  .stacks, .stacks tbody, .stacks tr, .timeline, .timeline thead, .timeline tbody { display: block }
  .stacks tr { padding: .5rem 0 }
  .stacks td { display: grid; grid-template-columns: 7rem 1fr; gap: 0 .5rem; padding: .05rem 0; text-align: left; white-space: normal }
  .stacks td::before { content: attr(data-title); color: var(--muted) }
  .stacks td > * { grid-column: 2 }
  .timeline tr { display: grid; grid-template-columns: 6rem 1fr auto; padding: .35rem 0 }
  .timeline th, .timeline td { padding: 0 }
  .timeline tr > :last-child { grid-column: 1 / -1 }
}
@media print {
  @page { margin: 16mm }
  :root { font-size: 12.5px }
  body { font-size: .95rem }
  main { max-width: none; padding: 0 2px }
  h2, summary { margin-top: 1.6rem; break-after: avoid }
  summary { list-style: none }
  details::details-content { content-visibility: visible }
  tr, li, figure, .timeline, .verdict, .figures, .facts > div { break-inside: avoid }
}
`;

export const STYLES = THEME + LAYOUT + CHARTS + MEDIA;
