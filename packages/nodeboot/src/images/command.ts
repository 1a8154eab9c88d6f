import { errorMessage, type Runtime, usageError } from "@nodeboot/daemon";
import type { Settings } from "../flags.ts";
import { connect } from "./aws.ts";
import { readGroups } from "./groups.ts";
import { chooseRecipes, writeRecipe } from "./recipes.ts";
import { judge, renderJson, renderText } from "./report.ts";
import { Folder, placeOfStore } from "./store.ts";

export async function images(urls: readonly string[], settings: Settings, runtime: Runtime): Promise<number> {
  if (urls.length === 0) throw usageError("give one or more state stores, as in `nodeboot images s3://BUCKET`");
  const places = urls.map(placeOfStore);
  const aws = await connect(settings, runtime);
  const stores = places.map((place) => new Folder(aws.s3, place, runtime.signal));
  const { groups, uncovered } = await readGroups(stores, settings, aws, runtime.signal);
  if (groups.length + uncovered.length === 0)
    throw usageError(`there is no kOps cluster ${settings.cluster ?? "on AWS"} in ${urls.join(" or ")}`);

  const recipes = chooseRecipes(groups, settings.out ?? "nodeboot-images");
  await Promise.all(recipes.map(writeRecipe)).catch((error: unknown) => {
    throw usageError(`cannot write to --out: ${errorMessage(error)}`);
  });
  runtime.print((settings.output === "json" ? renderJson : renderText)(recipes, uncovered));
  return uncovered.length > 0 || groups.some((group) => judge(group).state === "stale") ? 1 : 0;
}
