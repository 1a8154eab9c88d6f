/** Versions are minor ones. */
export interface RetiredGates {
  readonly lockedIn?: number;
  /** Default: locked to on. */
  readonly lockedOff?: true;
  readonly removedIn?: number;
  /** Apart by white space. */
  readonly names: string;
}

const NEWEST_CHECKED = 34;
/** Kubernetes keeps a locked gate for this many versions, so that they can be emulated. */
const VERSIONS_KEPT = 3;

/** The gates at which kubelet and kube-proxy exit: at any value once removed, and at the other value once locked. */
export const RETIRED_GATES: readonly RetiredGates[] = [
  {
    removedIn: 25,
    names: `BoundServiceAccountTokenVolume CRIContainerLogRotation CSIBlockVolume CSIDriverRegistry CSINodeInfo
      EndpointSlice EndpointSliceProxying ExperimentalCriticalPodAnnotation GenericEphemeralVolume
      HugePageStorageMediumSize IPv6DualStack PodPriority RotateKubeletClientCertificate RuntimeClass
      ServiceTopology StartupProbe SupportIPVSProxyMode SupportNodePidsLimit SupportPodPidsLimit Sysctls
      TTLAfterFinished TaintBasedEvictions VolumeSubpath`,
  },
  { removedIn: 26, names: `DynamicKubeletConfig` },
  {
    lockedIn: 25,
    removedIn: 26,
    names: `CSIMigrationOpenStack CSRDuration DefaultPodTopologySpread IndexedJob NonPreemptingPriority
      PodAffinityNamespaceSelector PodOverhead PreferNominatedNode ServiceLBNodePortControl
      ServiceLoadBalancerClass SuspendJob`,
  },
  { removedIn: 27, names: `ExpandCSIVolumes ExpandInUsePersistentVolumes ExpandPersistentVolumes` },
  {
    lockedIn: 25,
    removedIn: 27,
    names: `CSIInlineVolume CSIMigration CSIMigrationAWS CSIMigrationAzureDisk ControllerManagerLeaderMigration
      DaemonSetUpdateSurge EphemeralContainers IdentifyPodOS LocalStorageCapacityIsolation
      NetworkPolicyEndPort StatefulSetMinReadySeconds`,
  },
  {
    removedIn: 28,
    names: `AdvancedAuditing DelegateFSGroupToCSIDriver DevicePlugins DryRun EndpointSliceTerminatingCondition
      KubeletCredentialProviders MixedProtocolLBService NetworkPolicyStatus PodHasNetworkCondition
      ServiceIPStaticSubrange ServiceInternalTrafficPolicy UserNamespacesStatelessPodsSupport
      WindowsHostProcessContainers`,
  },
  {
    lockedIn: 25,
    removedIn: 28,
    names: `CSIMigrationGCE CSIStorageCapacity DisableAcceleratorUsageMetrics PodSecurity`,
  },
  {
    removedIn: 29,
    names: `CSIMigrationvSphere CronJobTimeZone DownwardAPIHugePages GRPCContainerProbe
      JobMutableNodeSchedulingDirectives JobTrackingWithFinalizers LegacyServiceAccountTokenNoAutoGeneration
      MultiCIDRRangeAllocator OpenAPIV3 ProbeTerminationGracePeriod RetroactiveDefaultStorageClass
      SeccompDefault TopologyManager`,
  },
  { removedIn: 30, names: `SecurityContextDeny` },
  { lockedIn: 25, removedIn: 30, names: `RemoveSelfLink` },
  { lockedIn: 29, lockedOff: true, removedIn: 30, names: `ExperimentalHostUserNamespaceDefaulting` },
  {
    lockedIn: 29,
    removedIn: 30,
    names: `CSIMigrationAzureFile ExpandedDNSConfig IPTablesOwnershipCleanup KubeletPodResources
      KubeletPodResourcesGetAllocatable ProxyTerminatingEndpoints`,
  },
  {
    removedIn: 31,
    names: `CSIMigrationRBD InTreePluginAWSUnregister InTreePluginAzureDiskUnregister
      InTreePluginAzureFileUnregister InTreePluginGCEUnregister InTreePluginOpenStackUnregister
      InTreePluginRBDUnregister InTreePluginvSphereUnregister`,
  },
  {
    lockedIn: 29,
    removedIn: 31,
    names: `APIPriorityAndFairness CSINodeExpandSecret CustomResourceValidationExpressions JobReadyPods
      ReadWriteOncePod`,
  },
  { removedIn: 32, names: `DRAControlPlaneController` },
  {
    lockedIn: 29,
    removedIn: 32,
    names: `KMSv2 NodeOutOfServiceVolumeDetach ServerSideApply ServerSideFieldValidation`,
  },
  {
    lockedIn: 30,
    removedIn: 32,
    names: `CloudDualStackNodeIPs HPAContainerMetrics LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread
      NewVolumeManagerReconstruction PodHostIPs StableLoadBalancerNodeSet ValidatingAdmissionPolicy
      ZeroLimitedNominalConcurrencyShares`,
  },
  { removedIn: 33, names: `VolumeCapacityPriority` },
  { lockedIn: 25, removedIn: 33, names: `EfficientWatchResumption WatchBookmark` },
  { lockedIn: 29, removedIn: 33, names: `APIListChunking CPUManager RemainingItemCount` },
  { lockedIn: 30, removedIn: 33, names: `AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint` },
  {
    lockedIn: 31,
    removedIn: 33,
    names: `AppArmor AppArmorFields DisableCloudProviders DisableKubeletCloudCredentialProviders JobPodFailurePolicy
      KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime`,
  },
  {
    lockedIn: 31,
    removedIn: 34,
    names: `DevicePluginCDIDevices ElasticIndexedJob PodDisruptionConditions StatefulSetStartOrdinal`,
  },
  { lockedIn: 30, names: `PodSchedulingReadiness` },
  { lockedIn: 31, names: `LogarithmicScaleDown` },
  {
    lockedIn: 32,
    names: `ComponentSLIs CronJobsScheduledAnnotation CustomResourceFieldSelectors LoadBalancerIPMode MemoryManager
      PodIndexLabel RetryGenerateName ServiceAccountTokenJTI ServiceAccountTokenNodeBindingValidation
      ServiceAccountTokenPodNodeInfo SizeMemoryBackedVolumes StatefulSetAutoDeletePVC
      StrictCostEnforcementForVAP StrictCostEnforcementForWebhooks StructuredAuthorizationConfiguration`,
  },
  { lockedIn: 33, lockedOff: true, names: `WatchFromStorageWithoutResourceVersion` },
  {
    lockedIn: 33,
    names: `AnyVolumeDataSource BtreeWatchCache CPUManagerPolicyOptions CRDValidationRatcheting CSIMigrationPortworx
      HonorPVReclaimPolicy JobBackoffLimitPerIndex JobSuccessPolicy MatchLabelKeysInPodAffinity
      NFTablesProxyMode NodeInclusionPolicyInPodTopologySpread RecursiveReadOnlyMounts
      ServiceAccountTokenNodeBinding ServiceTrafficDistribution SidecarContainers TopologyAwareHints`,
  },
  {
    lockedIn: 34,
    names: `APIServerTracing AnonymousAuthConfigurableEndpoints AuthorizeNodeWithSelectors AuthorizeWithSelectors
      ConsistentListFromCache JobPodReplacementPolicy KubeletCgroupDriverFromCRI KubeletTracing
      MultiCIDRServiceAllocator NodeSwap OrderedNamespaceDeletion PodLifecycleSleepAction
      PodLifecycleSleepActionAllowZero RecoverVolumeExpansionFailure RelaxedDNSSearchValidation
      RelaxedEnvironmentVariableValidation ResilientWatchCacheInitialization SchedulerQueueingHints
      SeparateTaintEvictionController StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf
      StructuredAuthenticationConfiguration WinDSR WinOverlay`,
  },
  // From here on, only the gates that bear on a node.
  {
    lockedIn: 35,
    names: `DynamicResourceAllocation ImageMaximumGCAge InPlacePodVerticalScaling
      PodObservedGenerationTracking PreferSameTrafficDistribution`,
  },
  {
    lockedIn: 36,
    names: `ImageVolume KubeletFineGrainedAuthz KubeletPodResourcesDynamicResources KubeletPodResourcesGet
      KubeletPSI NodeLogQuery ProcMountType`,
  },
];

/** Why this version cannot be given the gate. One that is not listed is taken on trust. */
export function gateFault(name: string, on: boolean, minor: number): string | undefined {
  const gate = RETIRED_GATES.find(({ names }) => names.split(/\s+/).includes(name));
  const { lockedIn = Number.NaN, lockedOff = false, removedIn = Number.NaN } = gate ?? {};
  if (minor >= removedIn) return "this version of Kubernetes no longer has that gate";
  // Leaving out a locked gate changes nothing, so that is the safe side where its removal is not known.
  const mayBeGone = minor > NEWEST_CHECKED && minor >= lockedIn + VERSIONS_KEPT;
  const isFutile = minor >= lockedIn && (on === lockedOff || mayBeGone);
  return isFutile ? `this version of Kubernetes has it always ${lockedOff ? "off" : "on"}` : undefined;
}
