import { Readable } from "node:stream";
import { DescribeImagesCommand, DescribeLaunchTemplateVersionsCommand, EC2Client } from "@aws-sdk/client-ec2";
import { GetObjectCommand, ListObjectsV2Command, S3Client } from "@aws-sdk/client-s3";
import { customStore, type Service } from "@nodeboot/aws";
import type { Runtime } from "@nodeboot/daemon";
import { type ClientSettings, logIn } from "../aws/login.ts";
import { service } from "../aws/service.ts";
import { TokenBucket } from "../aws/token-bucket.ts";
import type { Settings } from "../flags.ts";

const S3 = { GetObjectCommand, ListObjectsV2Command };
const EC2 = { DescribeImagesCommand, DescribeLaunchTemplateVersionsCommand };
/** S3 says where a bucket is, and each cluster's spec names its own region. */
const FIRST_REGION = "us-east-1";

export type S3Api = Service<typeof S3>;
export type Ec2Api = Service<typeof EC2>;

export interface Aws {
  readonly s3: S3Api;
  readonly ec2In: (region: string) => Ec2Api;
}

export async function connect(settings: Settings, runtime: Runtime): Promise<Aws> {
  const login = await logIn(settings, runtime, FIRST_REGION);
  const regions = new Map<string, Ec2Api>();
  const ec2In = (region: string): Ec2Api => {
    // EC2 allows a burst of 100 and then 20 a second. Auto Scaling and Karpenter need these calls too.
    const bucket = new TokenBucket(50, 10, runtime.clock);
    const ec2 = regions.get(region) ?? service("ec2", EC2, new EC2Client({ ...login, region }), () => bucket, runtime);
    regions.set(region, ec2);
    return ec2;
  };
  const bucket = new TokenBucket(1000, 1000, runtime.clock);
  return { s3: service("s3", S3, s3Client(login, runtime.env), () => bucket, runtime), ec2In };
}

function s3Client({ requestHandler, ...login }: ClientSettings, env: NodeJS.ProcessEnv): S3Client {
  // The whole body is read within the call's timeout, but this client wants it as a stream.
  const transport = requestHandler as { handle(...args: unknown[]): Promise<{ response: { body: Buffer } }> };
  const handle = async (...args: unknown[]): Promise<object> => {
    const { response } = await transport.handle(...args);
    return { response: { ...response, body: Readable.from([response.body], { objectMode: false }) } };
  };
  const custom = customStore(env);
  return new S3Client({
    ...login,
    ...(custom && { ...custom, endpoint: env.S3_ENDPOINT, forcePathStyle: true }),
    followRegionRedirects: true,
    responseChecksumValidation: "WHEN_REQUIRED",
    requestHandler: { handle } as Record<string, unknown>,
  });
}
