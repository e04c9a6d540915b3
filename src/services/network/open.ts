import { sandboxUnavailable } from "../../core/errors.ts";
import type { DrillSpec } from "../../spec/drill.ts";
import type { NetworkRequest, PrivateNetwork } from "./network.ts";

/** A container cannot join bubblewrap's network, so one image among the programs puts them all in containers. */
export async function openNetwork(request: NetworkRequest, { services, checks }: DrillSpec): Promise<PrivateNetwork> {
  const { description, programsLayout } = request.sandbox;
  const images = [...services, ...checks].flatMap((each) => ("image" in each && each.image) || []);
  const image = description.image ?? images[0];
  if (image) return (await import("./container.ts")).openContainerNetwork(request, image);
  if (!programsLayout) throw sandboxUnavailable(`The ${description.type} sandbox cannot give services a network.`);
  return (await import("./namespace.ts")).openNamespaceNetwork(request, programsLayout);
}
