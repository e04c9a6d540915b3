import type { JSX } from "preact";
import { type Block, type Cell, type GridColumn, rich } from "../document.ts";
import { PathChart, TimelineChart, WindowChart } from "./charts.tsx";

/** A column of cells this short keeps them whole, and lets the prose beside it wrap. */
const SHORT = 20;

export function Blocks({ blocks }: { blocks: Block[] }): JSX.Element[] {
  return blocks.map((block) => <BlockView block={block} />);
}

function BlockView({ block }: { block: Block }): JSX.Element {
  switch (block.type) {
    case "text":
      return (
        <p>
          <CellView cell={block.text} />
        </p>
      );
    case "list":
      return (
        <ul>
          {block.items.map((item) => (
            <li>
              <CellView cell={item} />
            </li>
          ))}
        </ul>
      );
    case "facts":
      return (
        <dl class="facts">
          {block.facts.map(([label, value]) => (
            <div>
              <dt>{label}</dt>
              <dd>
                <CellView cell={value} />
              </dd>
            </div>
          ))}
        </dl>
      );
    case "table":
      return <TableView {...block} />;
    case "timeline":
      return <TimelineChart {...block} />;
    case "path":
      return <PathChart {...block} />;
    case "window":
      return <WindowChart {...block} />;
  }
}

export function CellView({ cell }: { cell: Cell }): JSX.Element {
  const { text, tone, code, notes = [] } = rich(cell);
  const Tag = code ? "code" : "span";
  return (
    <>
      {text && <Tag class={tone}>{text}</Tag>}
      {notes.map((note) => (
        <small>{note}</small>
      ))}
    </>
  );
}

/** Each cell carries its column's title, which a phone shows in place of the header row. */
function TableView({ columns, rows }: { columns: GridColumn[]; rows: Cell[][] }): JSX.Element {
  const isShort = (cell: Cell = ""): boolean => rich(cell).text.length <= SHORT && !rich(cell).notes?.length;
  const classes = columns.map(({ numeric }, n) =>
    numeric ? "number" : rows.every((row) => isShort(row[n])) ? "short" : undefined,
  );
  return (
    <table class="stacks">
      <thead>
        <tr>
          {columns.map(({ title }, n) => (
            <th scope="col" class={classes[n]}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr>
            {row.map((cell, n) => (
              <td class={classes[n]} data-title={columns[n]?.title}>
                <CellView cell={cell} />
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
