import type { ObjectStore } from "../remote/driver.ts";

export const s3: ObjectStore = {
  scheme: "s3",
  credentialVariables: ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"],
  // The SDK takes longer to load than a small drill's whole listing.
  connect: async (bucket) => (await import("./driver.ts")).connectToS3(bucket),
};
