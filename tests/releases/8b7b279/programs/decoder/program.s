.npulab version=1
.view image space=ext type=u8 base=0 shape=[23488] strides=[1] # weights.bin

.region r0 # concat7: Expand Concat
# 1 group(s) of 1 PEs, n=7
.grid n0.pes shape=[1,1,1,1]
.view n0.t0 space=l2m type=i32 base=0 shape=[7] strides=[4] # past_mask
.view n0.t0.ext space=ext type=i32 base=23616 shape=[7] strides=[4] # past_mask
read dst=n0.t0 src=n0.t0.ext at=[0] box=[7] signal=n0.t0.read
load dst=lrm.i32[0] src=n0.t0[7*@g+@i] each=[7] on=n0.pes signal=n0.load0 wait=[n0.t0.read>=1]
.view n0.t1.probe space=probe type=i32 base=0 shape=[7] strides=[4]
.view n0.t1 space=l2m type=i32 base=256 shape=[7] strides=[4] shadow=n0.t1.probe # concat7_output
store dst=n0.t1[7*@g+@i] a=lrm.i32[0] each=[7] on=n0.pes wait=[n0.load0>=1] signal=n0.store

.region r0 # concat7: Expand Concat
# 1 group(s) of 1 PEs, n=1
.grid n1.pes shape=[1,1,1,1]
add dst=lrm.i32[0] a=1 b=0 n=1 on=n1.pes signal=n1.step0 wait=[n0.store>=1]
.view n1.t1.probe space=probe type=i32 base=28 shape=[1] strides=[4]
.view n1.t1 space=l2m type=i32 base=284 shape=[1] strides=[4] shadow=n1.t1.probe # concat7_output
store dst=n1.t1[0] a=lrm.i32[0] each=[1] on=n1.pes wait=[n1.step0>=1] signal=n1.store

.region r1 # embed: Gather
# 1 group(s) of 1 PEs, n=16
.grid n2.pes shape=[1,1,1,1]
.view n2.t0 space=l2m type=i8 base=64 shape=[1,16] strides=[16,1] # embed.weight
.view n2.t0.ext space=ext type=i8 base=22656 shape=[20,16] strides=[16,1] # embed.weight
.view n2.t0.rows space=ext type=i32 base=23488 shape=[1] strides=[0] # input_ids
gather dst=n2.t0 src=n2.t0.ext at=[0,0] box=[1,16] index=n2.t0.rows signal=n2.t0.read
load dst=lrm.i8[0] src=n2.t0[0,16*@g+@i] each=[16] on=n2.pes signal=n2.load0 wait=[n2.t0.read>=1,n1.store>=1]
.view n2.t1.probe space=probe type=i8 base=64 shape=[16] strides=[1]
.view n2.t1 space=l2m type=i8 base=384 shape=[16] strides=[1] shadow=n2.t1.probe # embed_output
store dst=n2.t1[16*@g+@i] a=lrm.i8[0] each=[16] on=n2.pes wait=[n2.load0>=1] signal=n2.store

.region r2 # gather12: Gather
# 1 group(s) of 1 PEs, n=8
.grid n3.pes shape=[1,1,1,1]
.view n3.t0 space=l2m type=i32 base=0 shape=[1,8] strides=[32,4] # constant
.view n3.t0.ext space=ext type=i32 base=22976 shape=[8,8] strides=[32,4] # constant
.view n3.t0.rows space=ext type=i32 base=23552 shape=[1] strides=[0] # position_ids
gather dst=n3.t0 src=n3.t0.ext at=[0,0] box=[1,8] index=n3.t0.rows signal=n3.t0.read wait=[n0.store>=1]
load dst=lrm.i32[0] src=n3.t0[0,8*@g+@i] each=[8] on=n3.pes signal=n3.load0 wait=[n3.t0.read>=1,n2.store>=1]
.view n3.t1.probe space=probe type=i32 base=128 shape=[8] strides=[4]
.view n3.t1 space=l2m type=i32 base=320 shape=[8] strides=[4] shadow=n3.t1.probe # gather12_output
store dst=n3.t1[8*@g+@i] a=lrm.i32[0] each=[8] on=n3.pes wait=[n3.load0>=1] signal=n3.store

.region r3 # gather14: Gather
# 1 group(s) of 1 PEs, n=8
.grid n4.pes shape=[1,1,1,1]
.view n4.t0 space=l2m type=i32 base=64 shape=[1,8] strides=[32,4] # constant
.view n4.t0.ext space=ext type=i32 base=23232 shape=[8,8] strides=[32,4] # constant
.view n4.t0.rows space=ext type=i32 base=23552 shape=[1] strides=[0] # position_ids
gather dst=n4.t0 src=n4.t0.ext at=[0,0] box=[1,8] index=n4.t0.rows signal=n4.t0.read wait=[n2.store>=1]
load dst=lrm.i32[0] src=n4.t0[0,8*@g+@i] each=[8] on=n4.pes signal=n4.load0 wait=[n4.t0.read>=1,n3.store>=1]
.view n4.t1.probe space=probe type=i32 base=192 shape=[8] strides=[4]
.view n4.t1 space=l2m type=i32 base=288 shape=[8] strides=[4] shadow=n4.t1.probe # gather14_output
store dst=n4.t1[8*@g+@i] a=lrm.i32[0] each=[8] on=n4.pes wait=[n4.load0>=1] signal=n4.store

.region r4 # mul21: prefetch
.view n6.parameters space=l2m type=u8 base=192 shape=[23488] strides=[1]
read dst=n6.parameters src=image at=[0] box=[64] signal=n6.parameters
.region r5 # layers.0.q: prefetch
.view n7.parameters space=l2m type=u8 base=384 shape=[23488] strides=[1]
read dst=n7.parameters src=image at=[64] box=[64] signal=n7.parameters
.view n7.weights space=l2m type=u8 base=384 shape=[23488] strides=[1]
read dst=n7.weights src=image at=[128] box=[192] signal=n7.weights
.region r6 # layers.0.k: prefetch
.view n8.parameters space=l2m type=u8 base=384 shape=[23488] strides=[1]
read dst=n8.parameters src=image at=[320] box=[64] signal=n8.parameters
.view n8.weights space=l2m type=u8 base=384 shape=[23488] strides=[1]
read dst=n8.weights src=image at=[384] box=[192] signal=n8.weights
.region r12 # layers.0.v: prefetch
.view n9.parameters space=l2m type=u8 base=400 shape=[23488] strides=[1]
read dst=n9.parameters src=image at=[576] box=[64] signal=n9.parameters
.view n9.weights space=l2m type=u8 base=400 shape=[23488] strides=[1]
read dst=n9.weights src=image at=[640] box=[192] signal=n9.weights
.region r4 # mul21: DequantizeLinear Pow ReduceMean Add Sqrt Div Mul QuantizeLinear
# 1 group(s) of 1 PEs, n=1, k=8
.grid n5.pes shape=[1,1,1,1]
loop k1 count=2
  .view n5.t0 space=l2m type=i8 base=384 shape=[16] strides=[1] # embed_output
  load dst=lrm.i8[8*(k1%2)+48] src=n5.t0[8*k1+@i] each=[8] on=n5.pes signal=n5.load0 wait=[n4.store>=1]
  requant dst=lrm.i32[8] a=lrm.i8[8*(k1%2)+48] b=0 c=1692094522 n=8 on=n5.pes wait=[n5.load0>=k1+1]
  reduce.square dst=lrm.i64[0] a=lrm.i32[8] k=8 keep=k1 n=1 on=n5.pes shift=4
end
sqrt dst=lrm.i32[40] a=lrm.i64[0] n=1 on=n5.pes zero=11529214754816 signal=n5.step3
.view n5.t4 space=l2m type=i32 base=0 shape=[1] strides=[4] # temporary5
store dst=n5.t4[0] a=lrm.i32[40] each=[1] on=n5.pes wait=[n5.step3>=1] signal=n5.store

.region r4 # mul21: DequantizeLinear Pow ReduceMean Add Sqrt Div Mul QuantizeLinear
# 16 group(s) of 1 PEs, n=1
.grid n6.pes shape=[16,1,1,1]
.view n6.t0 space=l2m type=i8 base=384 shape=[16] strides=[1] # embed_output
load dst=lrm.i8[12] src=n6.t0[@g] each=[1] on=n6.pes signal=n6.load0 wait=[n5.store>=1]
requant dst=lrm.i32[0] a=lrm.i8[12] b=0 c=1692094522 n=1 on=n6.pes wait=[n6.load0>=1]
.view n6.t2 space=l2m type=i32 base=0 shape=[1] strides=[4] # temporary5
load dst=lrm.i32[4] src=n6.t2[0] each=[1] on=n6.pes signal=n6.load2
div dst=lrm.i32[0] a=lrm.i32[0] b=lrm.i32[4] n=1 on=n6.pes shift=28 wait=[n6.load2>=1]
mul dst=lrm.i32[0] a=lrm.i32[0] b=bus.i32[192] n=1 on=n6.pes shift=30 wait=[n6.parameters>=1]
requant dst=lrm.i8[14] a=lrm.i32[0] b=0 c=905838592 n=1 on=n6.pes zero=0 low=-128 high=127 signal=n6.step5
.view n6.t6.probe space=probe type=i8 base=256 shape=[16] strides=[1]
.view n6.t6 space=l2m type=i8 base=128 shape=[16] strides=[1] shadow=n6.t6.probe # quantizelinear22_output
store dst=n6.t6[@g] a=lrm.i8[14] each=[1] on=n6.pes wait=[n6.step5>=1] signal=n6.store

.region r5 # layers.0.q: DequantizeLinear MatMul
# 16 group(s) of 1 PEs, n=1, k=16, weights streamed
.grid n7.pes shape=[16,1,1,1]
.view n7.t0 space=l2m type=i8 base=128 shape=[16] strides=[1] # quantizelinear22_output
load dst=lrm.i8[16] src=n7.t0[@i] each=[16] on=n7.pes signal=n7.load0 wait=[n6.store>=1]
mac dst=lrm.i64[0] a=lrm.i8[16] b=bus.i4[512] c=bus.i32[640] block=128 k=16 n=1 on=n7.pes wait=[n7.load0>=1,n7.weights>=1]
requant dst=lrm.i32[8] a=lrm.i64[0] b=0 c=bus.i32[448] n=1 on=n7.pes signal=n7.step2 wait=[n7.parameters>=1]
.view n7.t3.probe space=probe type=i32 base=320 shape=[16] strides=[4]
.view n7.t3 space=l2m type=i32 base=0 shape=[16] strides=[4] shadow=n7.t3.probe # layers.0.q_output
store dst=n7.t3[@g] a=lrm.i32[8] each=[1] on=n7.pes wait=[n7.step2>=1] signal=n7.store

.region r6 # layers.0.k: DequantizeLinear MatMul
# 16 group(s) of 1 PEs, n=1, k=16, weights streamed
.grid n8.pes shape=[16,1,1,1]
.view n8.t0 space=l2m type=i8 base=128 shape=[16] strides=[1] # quantizelinear22_output
load dst=lrm.i8[16] src=n8.t0[@i] each=[16] on=n8.pes signal=n8.load0 wait=[n7.store>=1]
mac dst=lrm.i64[0] a=lrm.i8[16] b=bus.i4[768] c=bus.i32[896] block=128 k=16 n=1 on=n8.pes wait=[n8.load0>=1,n8.weights>=1]
requant dst=lrm.i32[8] a=lrm.i64[0] b=0 c=bus.i32[704] n=1 on=n8.pes signal=n8.step2 wait=[n8.parameters>=1]
.view n8.t3.probe space=probe type=i32 base=448 shape=[16] strides=[4]
.view n8.t3 space=l2m type=i32 base=64 shape=[16] strides=[4] shadow=n8.t3.probe # layers.0.k_output
store dst=n8.t3[@g] a=lrm.i32[8] each=[1] on=n8.pes wait=[n8.step2>=1] signal=n8.store

.region r12 # layers.0.v: DequantizeLinear MatMul Reshape Transpose QuantizeLinear
# 16 group(s) of 1 PEs, n=1, k=16, weights streamed
.grid n9.pes shape=[16,1,1,1]
.view n9.t0 space=l2m type=i8 base=128 shape=[16] strides=[1] # quantizelinear22_output
load dst=lrm.i8[8] src=n9.t0[@i] each=[16] on=n9.pes signal=n9.load0 wait=[n8.store>=1]
mac dst=lrm.i64[0] a=lrm.i8[8] b=bus.i4[1040] c=bus.i32[1168] block=128 k=16 n=1 on=n9.pes wait=[n9.load0>=1,n9.weights>=1]
.view n9.t3 space=l2m type=i8 base=960 shape=[16] strides=[1] # temporary9
requant dst=lrm.i8[40] a=lrm.i64[0] b=0 c=bus.i32[976] n=1 on=n9.pes zero=0 low=-128 high=127 signal=n9.step2 wait=[n9.parameters>=1]
store dst=n9.t3[@g] a=lrm.i8[40] each=[1] on=n9.pes wait=[n9.step2>=1] signal=n9.store
.view n9.t3.ext space=ext type=i8 base=24128 shape=[16] strides=[1] # temporary9
write dst=n9.t3.ext src=n9.t3 at=[0] box=[16] wait=[n9.store>=1] signal=n9.t3.write

.region r7 # neg37: Reshape Transpose Split Neg
# 2 group(s) of 1 PEs, n=2
loop p0 count=2
  .grid n10.pes shape=[2,1,1,1]
  .view n10.t0 space=l2m type=i32 base=16 shape=[2,4] strides=[32,4] # layers.0.q_output
  load dst=lrm.i32[8*(p0%2)] src=n10.t0[p0+@x,2*@g+@i] each=[2] on=n10.pes signal=n10.load0 wait=[n9.store>=1]
  sub dst=lrm.i32[8*(p0%2)+16] a=0 b=lrm.i32[8*(p0%2)] n=2 on=n10.pes wait=[n10.load0>=p0+1] signal=n10.step1
  .view n10.t2.probe space=probe type=i32 base=576 shape=[2,4] strides=[32,4]
  .view n10.t2 space=l2m type=i32 base=128 shape=[2,4] strides=[32,4] shadow=n10.t2.probe # concat38_output
  store dst=n10.t2[p0+@x,2*@g+@i] a=lrm.i32[8*(p0%2)+16] each=[2] on=n10.pes wait=[n10.step1>=p0+1,n9.t3.write>=1] signal=n10.store
end

.region r8 # concat38: Reshape Transpose Split Concat
# 1 group(s) of 1 PEs, n=4
loop p0 count=2
  .grid n11.pes shape=[1,1,1,1]
  .view n11.t0 space=l2m type=i32 base=0 shape=[2,4] strides=[32,4] # layers.0.q_output
  load dst=lrm.i32[16*(p0%2)] src=n11.t0[p0+@x,4*@g+@i] each=[4] on=n11.pes signal=n11.load0 wait=[n10.store>=2]
  .view n11.t1.probe space=probe type=i32 base=592 shape=[2,4] strides=[32,4]
  .view n11.t1 space=l2m type=i32 base=144 shape=[2,4] strides=[32,4] shadow=n11.t1.probe # concat38_output
  store dst=n11.t1[p0+@x,4*@g+@i] a=lrm.i32[16*(p0%2)] each=[4] on=n11.pes wait=[n11.load0>=p0+1] signal=n11.store
end

.region r9 # neg43: Reshape Transpose Split Neg
# 2 group(s) of 1 PEs, n=2
loop p0 count=2
  .grid n12.pes shape=[2,1,1,1]
  .view n12.t0 space=l2m type=i32 base=80 shape=[2,4] strides=[32,4] # layers.0.k_output
  load dst=lrm.i32[8*(p0%2)] src=n12.t0[p0+@x,2*@g+@i] each=[2] on=n12.pes signal=n12.load0 wait=[n11.store>=2]
  sub dst=lrm.i32[8*(p0%2)+16] a=0 b=lrm.i32[8*(p0%2)] n=2 on=n12.pes wait=[n12.load0>=p0+1] signal=n12.step1
  .view n12.t2.probe space=probe type=i32 base=704 shape=[2,4] strides=[32,4]
  .view n12.t2 space=l2m type=i32 base=192 shape=[2,4] strides=[32,4] shadow=n12.t2.probe # concat44_output
  store dst=n12.t2[p0+@x,2*@g+@i] a=lrm.i32[8*(p0%2)+16] each=[2] on=n12.pes wait=[n12.step1>=p0+1] signal=n12.store
end

.region r10 # concat44: Reshape Transpose Split Concat
# 1 group(s) of 1 PEs, n=4
loop p0 count=2
  .grid n13.pes shape=[1,1,1,1]
  .view n13.t0 space=l2m type=i32 base=64 shape=[2,4] strides=[32,4] # layers.0.k_output
  load dst=lrm.i32[16*(p0%2)] src=n13.t0[p0+@x,4*@g+@i] each=[4] on=n13.pes signal=n13.load0 wait=[n12.store>=2]
  .view n13.t1.probe space=probe type=i32 base=720 shape=[2,4] strides=[32,4]
  .view n13.t1 space=l2m type=i32 base=208 shape=[2,4] strides=[32,4] shadow=n13.t1.probe # concat44_output
  store dst=n13.t1[p0+@x,4*@g+@i] a=lrm.i32[16*(p0%2)] each=[4] on=n13.pes wait=[n13.load0>=p0+1] signal=n13.store
end

.region r11 # add47: Unsqueeze Unsqueeze Reshape Transpose Mul Mul Add QuantizeLinear
# 8 group(s) of 2 PEs, n=1
.grid n14.pes shape=[8,1,1,2]
.view n14.t8 space=l2m type=i8 base=352 shape=[2,8] strides=[8,1] # new.0.key
.view n14.t0 space=l2m type=i32 base=64 shape=[2,8] strides=[32,4] # layers.0.k_output
load dst=lrm.i32[0] src=n14.t0[@x,@g] each=[1] on=n14.pes signal=n14.load0 wait=[n13.store>=2]
.view n14.t1 space=l2m type=i32 base=320 shape=[8] strides=[4] # gather12_output
load dst=lrm.i32[8] src=n14.t1[@g] each=[1] on=n14.pes signal=n14.load1
mul dst=lrm.i32[16] a=lrm.i32[0] b=lrm.i32[8] n=1 on=n14.pes shift=30 wait=[n14.load0>=1,n14.load1>=1]
.view n14.t3 space=l2m type=i32 base=192 shape=[2,8] strides=[32,4] # concat44_output
load dst=lrm.i32[20] src=n14.t3[@x,@g] each=[1] on=n14.pes signal=n14.load3
.view n14.t4 space=l2m type=i32 base=288 shape=[8] strides=[4] # gather14_output
load dst=lrm.i32[28] src=n14.t4[@g] each=[1] on=n14.pes signal=n14.load4
mul dst=lrm.i32[36] a=lrm.i32[20] b=lrm.i32[28] n=1 on=n14.pes shift=31 wait=[n14.load3>=1,n14.load4>=1]
add dst=lrm.i32[16] a=lrm.i32[16] b=lrm.i32[36] n=1 on=n14.pes
requant dst=lrm.i8[40] a=lrm.i32[16] b=0 c=939393024 n=1 on=n14.pes zero=0 low=-128 high=127 signal=n14.step7
store dst=n14.t8[@x,@g] a=lrm.i8[40] each=[1] on=n14.pes wait=[n14.step7>=1] signal=n14.store
.view n14.t8.ext space=ext type=i8 base=24064 shape=[2,8] strides=[8,1] # new.0.key
write dst=n14.t8.ext src=n14.t8 at=[0,0] box=[2,8] wait=[n14.store>=1] signal=n14.t8.write

.region r13 # add41: Unsqueeze Unsqueeze Reshape Transpose Mul Mul Add QuantizeLinear
# 4 group(s) of 2 PEs, n=1
.grid n15.pes shape=[4,1,1,2]
loop c count=2
  .view n15.t0 space=l2m type=i32 base=0 shape=[2,8] strides=[32,4] # layers.0.q_output
  load dst=lrm.i32[4*(c%2)] src=n15.t0[@x,4*c+@g] each=[1] on=n15.pes signal=n15.load0 wait=[n14.store>=1]
  .view n15.t1 space=l2m type=i32 base=320 shape=[8] strides=[4] # gather12_output
  load dst=lrm.i32[4*(c%2)+8] src=n15.t1[4*c+@g] each=[1] on=n15.pes signal=n15.load1
  mul dst=lrm.i32[16] a=lrm.i32[4*(c%2)] b=lrm.i32[4*(c%2)+8] n=1 on=n15.pes shift=29 wait=[n15.load0>=c+1,n15.load1>=c+1]
  scale dst=lrm.i32[16] a=lrm.i32[16] n=1 on=n15.pes shift=1
  .view n15.t4 space=l2m type=i32 base=128 shape=[2,8] strides=[32,4] # concat38_output
  load dst=lrm.i32[4*(c%2)+20] src=n15.t4[@x,4*c+@g] each=[1] on=n15.pes signal=n15.load4
  .view n15.t5 space=l2m type=i32 base=288 shape=[8] strides=[4] # gather14_output
  load dst=lrm.i32[4*(c%2)+28] src=n15.t5[4*c+@g] each=[1] on=n15.pes signal=n15.load5
  mul dst=lrm.i32[36] a=lrm.i32[4*(c%2)+20] b=lrm.i32[4*(c%2)+28] n=1 on=n15.pes shift=31 wait=[n15.load4>=c+1,n15.load5>=c+1]
  add dst=lrm.i32[16] a=lrm.i32[16] b=lrm.i32[36] n=1 on=n15.pes
  requant dst=lrm.i8[c%2+40] a=lrm.i32[16] b=0 c=956170240 n=1 on=n15.pes zero=0 low=-128 high=127 signal=n15.step8
  .view n15.t9.probe space=probe type=i8 base=832 shape=[2,8] strides=[8,1]
  .view n15.t9 space=l2m type=i8 base=64 shape=[2,8] strides=[8,1] shadow=n15.t9.probe # quantizelinear54_output
  store dst=n15.t9[@x,4*c+@g] a=lrm.i8[c%2+40] each=[1] on=n15.pes wait=[n15.step8>=c+1,n14.t8.write>=1] signal=n15.store
end

.region r14 # layers.0.attn.scores0: DequantizeLinear DequantizeLinear Transpose MatMul
# 7 group(s) of 1 PEs, n=1, k=8
loop o0 count=2
  .grid n16.pes shape=[7,1,1,1]
  .view n16.t0 space=l2m type=i8 base=64 shape=[2,8] strides=[8,1] # quantizelinear54_output
  load dst=lrm.i8[8*(o0%2)+12] src=n16.t0[o0,@i] each=[8] on=n16.pes signal=n16.load0 wait=[n15.store>=2]
  .view n16.t1 space=l2m type=i8 base=56*(o0%2)-56*o0+1280 shape=[2,8,7] strides=[56,1,8] # past.0.key
  .view n16.t1.ext space=ext type=i8 base=23680 shape=[2,8,7] strides=[56,1,8] # past.0.key
  read dst=n16.t1 src=n16.t1.ext at=[o0,0,0] box=[1,8,7] signal=n16.t1.read
  mac.view dst=lrm.i32[0] a=lrm.i8[8*(o0%2)+12] b=n16.t1[o0,@i,@g+@j] k=8 n=1 on=n16.pes wait=[n16.load0>=o0+1,n16.t1.read>=o0+1]
  requant dst=lrm.i32[4*(o0%2)+4] a=lrm.i32[0] b=0 c=1518470672 n=1 on=n16.pes signal=n16.step2
  .view n16.t3.probe space=probe type=i32 base=896 shape=[2,7] strides=[32,4]
  .view n16.t3 space=l2m type=i32 base=0 shape=[2,7] strides=[32,4] shadow=n16.t3.probe # concat60_output
  store dst=n16.t3[o0,@g] a=lrm.i32[4*(o0%2)+4] each=[1] on=n16.pes wait=[n16.step2>=o0+1] signal=n16.store
end

.region r15 # layers.0.attn.scores1: DequantizeLinear DequantizeLinear Transpose MatMul
# 1 group(s) of 1 PEs, n=1, k=8
loop o0 count=2
  .grid n17.pes shape=[1,1,1,1]
  .view n17.t0 space=l2m type=i8 base=64 shape=[2,8] strides=[8,1] # quantizelinear54_output
  load dst=lrm.i8[8*(o0%2)+12] src=n17.t0[o0,@i] each=[8] on=n17.pes signal=n17.load0 wait=[n16.store>=2]
  .view n17.t1 space=l2m type=i8 base=8*(o0%2)-8*o0+128 shape=[2,8] strides=[8,1] # new.0.key
  .view n17.t1.ext space=ext type=i8 base=24064 shape=[2,8] strides=[8,1] # new.0.key
  read dst=n17.t1 src=n17.t1.ext at=[o0,0] box=[1,8] signal=n17.t1.read wait=[n14.t8.write>=1,n15.store>=2]
  mac.view dst=lrm.i32[0] a=lrm.i8[8*(o0%2)+12] b=n17.t1[o0,@i] k=8 n=1 on=n17.pes wait=[n17.load0>=o0+1,n17.t1.read>=o0+1]
  requant dst=lrm.i32[4*(o0%2)+4] a=lrm.i32[0] b=0 c=1518470672 n=1 on=n17.pes signal=n17.step2
  .view n17.t3.probe space=probe type=i32 base=924 shape=[2] strides=[32]
  .view n17.t3 space=l2m type=i32 base=28 shape=[2] strides=[32] shadow=n17.t3.probe # concat60_output
  store dst=n17.t3[o0] a=lrm.i32[4*(o0%2)+4] each=[1] on=n17.pes wait=[n17.step2>=o0+1] signal=n17.store
end

.region r16 # layers.0.attn.softmax: prefetch
.view n21.tables space=l2m type=u8 base=-384 shape=[23488] strides=[1]
read dst=n21.tables src=image at=[832] box=[8200] wait=[n16.store>=2,n14.t8.write>=1] signal=n21.tables
.view n22.tables space=l2m type=u8 base=-384 shape=[23488] strides=[1]
read dst=n22.tables src=image at=[9088] box=[8200] signal=n22.tables
.region r16 # layers.0.attn.softmax: Cast Where Concat Mul Add Softmax QuantizeLinear
# 4 group(s) of 1 PEs, n=1
.grid n18.pes shape=[4,1,1,1]
loop c count=2
  .view n18.t0 space=l2m type=i32 base=256 shape=[8] strides=[4] # concat7_output
  load dst=lrm.i32[4*(c%2)] src=n18.t0[4*c+@g] each=[1] on=n18.pes signal=n18.load0 wait=[n17.store>=2]
  equal dst=lrm.u8[16] a=lrm.i32[4*(c%2)] b=0 n=1 on=n18.pes wait=[n18.load0>=c+1]
  equal dst=lrm.u8[16] a=lrm.u8[16] b=0 n=1 on=n18.pes
  select dst=lrm.i32[4*(c%2)+8] a=lrm.u8[16] b=0 c=-1073741824 n=1 on=n18.pes signal=n18.step3
  .view n18.t4 space=l2m type=i32 base=128 shape=[8] strides=[4] # temporary18
  store dst=n18.t4[4*c+@g] a=lrm.i32[4*(c%2)+8] each=[1] on=n18.pes wait=[n18.step3>=c+1] signal=n18.store
end

.region r16 # layers.0.attn.softmax: Cast Where Concat Mul Add Softmax QuantizeLinear
# 4 group(s) of 2 PEs, n=1
.grid n19.pes shape=[4,1,1,2]
loop c count=2
  .view n19.t0 space=l2m type=i32 base=0 shape=[2,8] strides=[32,4] # concat60_output
  load dst=lrm.i32[4*(c%2)] src=n19.t0[@x,4*c+@g] each=[1] on=n19.pes signal=n19.load0 wait=[n18.store>=2]
  requant dst=lrm.i32[8] a=lrm.i32[4*(c%2)] b=0 c=1169491187 n=1 on=n19.pes wait=[n19.load0>=c+1]
  .view n19.t2 space=l2m type=i32 base=128 shape=[8] strides=[4] # temporary18
  load dst=lrm.i32[4*(c%2)+12] src=n19.t2[4*c+@g] each=[1] on=n19.pes signal=n19.load2
  add dst=lrm.i32[4*(c%2)+20] a=lrm.i32[8] b=lrm.i32[4*(c%2)+12] n=1 on=n19.pes wait=[n19.load2>=c+1] signal=n19.step3
  .view n19.t4 space=l2m type=i32 base=64 shape=[2,8] strides=[32,4] # temporary19
  store dst=n19.t4[@x,4*c+@g] a=lrm.i32[4*(c%2)+20] each=[1] on=n19.pes wait=[n19.step3>=c+1] signal=n19.store
end

.region r16 # layers.0.attn.softmax: Cast Where Concat Mul Add Softmax QuantizeLinear
# 1 group(s) of 2 PEs, n=1, k=4
.grid n20.pes shape=[1,1,1,2]
loop k2 count=2
  .view n20.t0 space=l2m type=i32 base=64 shape=[2,8] strides=[32,4] # temporary19
  load dst=lrm.i32[16*(k2%2)] src=n20.t0[@x,4*k2+@i] each=[4] on=n20.pes signal=n20.load0 wait=[n19.store>=2]
  reduce.max dst=lrm.i32[32] a=lrm.i32[16*(k2%2)] k=4 keep=k2 n=1 on=n20.pes wait=[n20.load0>=k2+1] signal=n20.step1
end
.view n20.t2 space=l2m type=i32 base=0 shape=[2] strides=[4] # temporary20
store dst=n20.t2[@x] a=lrm.i32[32] each=[1] on=n20.pes wait=[n20.step1>=2] signal=n20.store

.region r16 # layers.0.attn.softmax: Cast Where Concat Mul Add Softmax QuantizeLinear
# 1 group(s) of 2 PEs, n=1, k=8
.grid n21.pes shape=[1,1,1,2]
.view n21.t0 space=l2m type=i32 base=64 shape=[2,8] strides=[32,4] # temporary19
load dst=lrm.i32[8] src=n21.t0[@x,@i] each=[8] on=n21.pes signal=n21.load0 wait=[n20.store>=1]
.view n21.t1 space=l2m type=i32 base=0 shape=[2] strides=[4] # temporary20
load dst=lrm.i32[72] src=n21.t1[@x] each=[8] on=n21.pes signal=n21.load1
sub dst=lrm.i32[136] a=lrm.i32[8] b=lrm.i32[72] n=8 on=n21.pes wait=[n21.load0>=1,n21.load1>=1]
curve dst=lrm.i32[136] a=lrm.i32[136] b=bus.i32[448] n=8 on=n21.pes bits=5 shift=11 wait=[n21.tables>=1]
reduce.sum dst=lrm.i64[0] a=lrm.i32[136] k=8 n=1 on=n21.pes
requant dst=lrm.i32[0] a=lrm.i64[0] b=0 c=1249902592 n=1 on=n21.pes
div dst=lrm.i32[168] a=1073741824 b=lrm.i32[0] n=1 on=n21.pes shift=27 signal=n21.step6
.view n21.t7 space=l2m type=i32 base=8 shape=[2] strides=[4] # temporary21
store dst=n21.t7[@x] a=lrm.i32[168] each=[1] on=n21.pes wait=[n21.step6>=1] signal=n21.store

.region r16 # layers.0.attn.softmax: Cast Where Concat Mul Add Softmax QuantizeLinear
# 8 group(s) of 2 PEs, n=1
.grid n22.pes shape=[8,1,1,2]
.view n22.t0 space=l2m type=i32 base=64 shape=[2,8] strides=[32,4] # temporary19
load dst=lrm.i32[0] src=n22.t0[@x,@g] each=[1] on=n22.pes signal=n22.load0 wait=[n21.store>=1]
.view n22.t1 space=l2m type=i32 base=0 shape=[2] strides=[4] # temporary20
load dst=lrm.i32[8] src=n22.t1[@x] each=[1] on=n22.pes signal=n22.load1
sub dst=lrm.i32[16] a=lrm.i32[0] b=lrm.i32[8] n=1 on=n22.pes wait=[n22.load0>=1,n22.load1>=1]
curve dst=lrm.i32[16] a=lrm.i32[16] b=bus.i32[8704] n=1 on=n22.pes bits=5 shift=11 wait=[n22.tables>=1]
.view n22.t4 space=l2m type=i32 base=8 shape=[2] strides=[4] # temporary21
load dst=lrm.i32[20] src=n22.t4[@x] each=[1] on=n22.pes signal=n22.load4
mul dst=lrm.i32[16] a=lrm.i32[16] b=lrm.i32[20] n=1 on=n22.pes shift=30 wait=[n22.load4>=1]
requant dst=lrm.i8[28] a=lrm.i32[16] b=0 c=905838592 n=1 on=n22.pes zero=0 low=-128 high=127 signal=n22.step6
.view n22.t7.probe space=probe type=i8 base=1024 shape=[2,8] strides=[8,1]
.view n22.t7 space=l2m type=i8 base=128 shape=[2,8] strides=[8,1] shadow=n22.t7.probe # quantizelinear64_output
store dst=n22.t7[@x,@g] a=lrm.i8[28] each=[1] on=n22.pes wait=[n22.step6>=1] signal=n22.store

.region r17 # layers.0.attn.mix0: DequantizeLinear DequantizeLinear Slice MatMul
# 8 group(s) of 1 PEs, n=1, k=7
loop o0 count=2
  .grid n23.pes shape=[8,1,1,1]
  .view n23.t0 space=l2m type=i8 base=128 shape=[2,7] strides=[8,1] # quantizelinear64_output
  load dst=lrm.i8[7*(o0%2)+12] src=n23.t0[o0,@i] each=[7] on=n23.pes signal=n23.load0 wait=[n22.store>=1]
  .view n23.t1 space=l2m type=i8 base=56*(o0%2)-56*o0+16960 shape=[2,7,8] strides=[56,8,1] # past.0.value
  .view n23.t1.ext space=ext type=i8 base=23808 shape=[2,7,8] strides=[56,8,1] # past.0.value
  read dst=n23.t1 src=n23.t1.ext at=[o0,0,0] box=[1,7,8] signal=n23.t1.read
  mac.view dst=lrm.i32[0] a=lrm.i8[7*(o0%2)+12] b=n23.t1[o0,@i,@g+@j] k=7 n=1 on=n23.pes wait=[n23.load0>=o0+1,n23.t1.read>=o0+1]
  requant dst=lrm.i32[4*(o0%2)+4] a=lrm.i32[0] b=0 c=1535247888 n=1 on=n23.pes signal=n23.step2
  .view n23.t3.probe space=probe type=i32 base=1088 shape=[2,8] strides=[32,4]
  .view n23.t3 space=l2m type=i32 base=0 shape=[2,8] strides=[32,4] shadow=n23.t3.probe # layers.0.attn.mix0_output
  store dst=n23.t3[o0,@g] a=lrm.i32[4*(o0%2)+4] each=[1] on=n23.pes wait=[n23.step2>=o0+1] signal=n23.store
end

.region r18 # layers.0.attn.mix1: DequantizeLinear DequantizeLinear Slice MatMul Add QuantizeLinear
# 8 group(s) of 1 PEs, n=1, k=1
loop o0 count=2
  .grid n24.pes shape=[8,1,1,1]
  .view n24.t0 space=l2m type=i8 base=135 shape=[2] strides=[8] # quantizelinear64_output
  load dst=lrm.i8[o0%2+12] src=n24.t0[o0] each=[1] on=n24.pes signal=n24.load0 wait=[n23.store>=2]
  .view n24.t1 space=l2m type=i8 base=8*(o0%2)-8*o0+80 shape=[2,8] strides=[8,1] # temporary9
  .view n24.t1.ext space=ext type=i8 base=24128 shape=[2,8] strides=[8,1] # temporary9
  read dst=n24.t1 src=n24.t1.ext at=[o0,0] box=[1,8] signal=n24.t1.read wait=[n9.t3.write>=1,n22.store>=1,n14.t8.write>=1]
  mac.view dst=lrm.i32[0] a=lrm.i8[o0%2+12] b=n24.t1[o0,@g+@j] k=1 n=1 on=n24.pes wait=[n24.load0>=o0+1,n24.t1.read>=o0+1]
  .view n24.t2 space=l2m type=i32 base=0 shape=[2,8] strides=[32,4] # layers.0.attn.mix0_output
  load dst=lrm.i32[4*(o0%2)+4] src=n24.t2[o0,@g] each=[1] on=n24.pes signal=n24.load2
  requant dst=lrm.i32[0] a=lrm.i32[0] b=0 c=1535247888 n=1 on=n24.pes
  add dst=lrm.i32[0] a=lrm.i32[4*(o0%2)+4] b=lrm.i32[0] n=1 on=n24.pes wait=[n24.load2>=o0+1]
  requant dst=lrm.i8[o0%2+14] a=lrm.i32[0] b=0 c=939393024 n=1 on=n24.pes zero=0 low=-128 high=127 signal=n24.step5
  .view n24.t6.probe space=probe type=i8 base=1216 shape=[2,8] strides=[8,1]
  .view n24.t6 space=l2m type=i8 base=64 shape=[2,8] strides=[8,1] shadow=n24.t6.probe # quantizelinear72_output
  store dst=n24.t6[o0,@g] a=lrm.i8[o0%2+14] each=[1] on=n24.pes wait=[n24.step5>=o0+1] signal=n24.store
end

.region r19 # layers.0.out: prefetch
.view n25.parameters space=l2m type=u8 base=-16896 shape=[23488] strides=[1]
read dst=n25.parameters src=image at=[17344] box=[64] wait=[n21.store>=1,n14.t8.write>=1] signal=n25.parameters
.view n25.weights space=l2m type=u8 base=-16896 shape=[23488] strides=[1]
read dst=n25.weights src=image at=[17408] box=[192] signal=n25.weights
.region r20 # mul84: prefetch
.view n27.parameters space=l2m type=u8 base=-17344 shape=[23488] strides=[1]
read dst=n27.parameters src=image at=[17600] box=[64] wait=[n18.store>=2,n14.t8.write>=1] signal=n27.parameters
.region r21 # layers.0.gate: prefetch
.view n28.tables space=l2m type=u8 base=-16960 shape=[23488] strides=[1]
read dst=n28.tables src=image at=[17664] box=[3080] wait=[n21.store>=1,n14.t8.write>=1] signal=n28.tables
.view n28.parameters space=l2m type=u8 base=-17016 shape=[23488] strides=[1]
read dst=n28.parameters src=image at=[20800] box=[192] signal=n28.parameters
.view n28.weights space=l2m type=u8 base=-17016 shape=[23488] strides=[1]
read dst=n28.weights src=image at=[20992] box=[384] signal=n28.weights
.region r22 # layers.0.up: prefetch
.view n29.parameters space=l2m type=u8 base=-16960 shape=[23488] strides=[1]
read dst=n29.parameters src=image at=[21376] box=[96] wait=[n21.store>=1,n14.t8.write>=1] signal=n29.parameters
.view n29.weights space=l2m type=u8 base=-16992 shape=[23488] strides=[1]
read dst=n29.weights src=image at=[21504] box=[288] signal=n29.weights
.region r23 # layers.0.down: prefetch
.view n30.parameters space=l2m type=u8 base=-17024 shape=[23488] strides=[1]
read dst=n30.parameters src=image at=[21824] box=[64] wait=[n21.store>=1,n14.t8.write>=1] signal=n30.parameters
.view n30.weights space=l2m type=u8 base=-17024 shape=[23488] strides=[1]
read dst=n30.weights src=image at=[21888] box=[320] signal=n30.weights
.region r24 # mul105: prefetch
.view n32.parameters space=l2m type=u8 base=-21888 shape=[23488] strides=[1]
read dst=n32.parameters src=image at=[22208] box=[64] wait=[n15.store>=2,n14.t8.write>=1] signal=n32.parameters
.region r25 # lm_head: prefetch
.view n33.parameters space=l2m type=u8 base=-17008 shape=[23488] strides=[1]
read dst=n33.parameters src=image at=[22272] box=[80] wait=[n21.store>=1,n14.t8.write>=1] signal=n33.parameters
.view n33.weights space=l2m type=u8 base=-17056 shape=[23488] strides=[1]
read dst=n33.weights src=image at=[22400] box=[240] signal=n33.weights
.region r19 # layers.0.out: DequantizeLinear DequantizeLinear Transpose Reshape MatMul Add
# 16 group(s) of 1 PEs, n=1, k=16, weights streamed
.grid n25.pes shape=[16,1,1,1]
.view n25.t0 space=l2m type=i8 base=64 shape=[16] strides=[1] # quantizelinear72_output
load dst=lrm.i8[20] src=n25.t0[@i] each=[16] on=n25.pes signal=n25.load0 wait=[n24.store>=2]
mac dst=lrm.i64[0] a=lrm.i8[20] b=bus.i4[512] c=bus.i32[640] block=128 k=16 n=1 on=n25.pes wait=[n25.load0>=1,n25.weights>=1]
.view n25.t2 space=l2m type=i8 base=384 shape=[16] strides=[1] # embed_output
load dst=lrm.i8[52] src=n25.t2[@g] each=[1] on=n25.pes signal=n25.load2
requant dst=lrm.i32[8] a=lrm.i8[52] b=0 c=1608208442 n=1 on=n25.pes wait=[n25.load2>=1]
requant dst=lrm.i32[0] a=lrm.i64[0] b=0 c=bus.i32[448] n=1 on=n25.pes wait=[n25.parameters>=1]
add dst=lrm.i32[12] a=lrm.i32[8] b=lrm.i32[0] n=1 on=n25.pes signal=n25.step5
.view n25.t6.probe space=probe type=i32 base=1280 shape=[16] strides=[4]
.view n25.t6 space=l2m type=i32 base=128 shape=[16] strides=[4] shadow=n25.t6.probe # add78_output
store dst=n25.t6[@g] a=lrm.i32[12] each=[1] on=n25.pes wait=[n25.step5>=1] signal=n25.store

.region r20 # mul84: Pow ReduceMean Add Sqrt Div Mul QuantizeLinear
# 1 group(s) of 1 PEs, n=1, k=8
.grid n26.pes shape=[1,1,1,1]
loop k1 count=2
  .view n26.t0 space=l2m type=i32 base=128 shape=[16] strides=[4] # add78_output
  load dst=lrm.i32[32*(k1%2)+8] src=n26.t0[8*k1+@i] each=[8] on=n26.pes signal=n26.load0 wait=[n25.store>=1]
  reduce.square dst=lrm.i64[0] a=lrm.i32[32*(k1%2)+8] k=8 keep=k1 n=1 on=n26.pes shift=4 wait=[n26.load0>=k1+1]
end
sqrt dst=lrm.i32[72] a=lrm.i64[0] n=1 on=n26.pes zero=11258998784 signal=n26.step2
.view n26.t3 space=l2m type=i32 base=0 shape=[1] strides=[4] # temporary26
store dst=n26.t3[0] a=lrm.i32[72] each=[1] on=n26.pes wait=[n26.step2>=1] signal=n26.store

.region r20 # mul84: Pow ReduceMean Add Sqrt Div Mul QuantizeLinear
# 16 group(s) of 1 PEs, n=1
.grid n27.pes shape=[16,1,1,1]
.view n27.t0 space=l2m type=i32 base=128 shape=[16] strides=[4] # add78_output
load dst=lrm.i32[0] src=n27.t0[@g] each=[1] on=n27.pes signal=n27.load0 wait=[n26.store>=1]
.view n27.t1 space=l2m type=i32 base=0 shape=[1] strides=[4] # temporary26
load dst=lrm.i32[8] src=n27.t1[0] each=[1] on=n27.pes signal=n27.load1
div dst=lrm.i32[16] a=lrm.i32[0] b=lrm.i32[8] n=1 on=n27.pes shift=28 wait=[n27.load0>=1,n27.load1>=1]
mul dst=lrm.i32[16] a=lrm.i32[16] b=bus.i32[256] n=1 on=n27.pes shift=30 wait=[n27.parameters>=1]
requant dst=lrm.i8[20] a=lrm.i32[16] b=0 c=905838592 n=1 on=n27.pes zero=0 low=-128 high=127 signal=n27.step4
.view n27.t5.probe space=probe type=i8 base=1408 shape=[16] strides=[1]
.view n27.t5 space=l2m type=i8 base=192 shape=[16] strides=[1] shadow=n27.t5.probe # quantizelinear85_output
store dst=n27.t5[@g] a=lrm.i8[20] each=[1] on=n27.pes wait=[n27.step4>=1] signal=n27.store

.region r21 # layers.0.gate: DequantizeLinear MatMul Sigmoid Mul
# 24 group(s) of 1 PEs, n=1, k=8, weights streamed
.grid n28.pes shape=[24,1,1,1]
loop k1 count=2
  .view n28.t0 space=l2m type=i8 base=192 shape=[16] strides=[1] # quantizelinear85_output
  load dst=lrm.i8[8*(k1%2)+20] src=n28.t0[8*k1+@i] each=[8] on=n28.pes signal=n28.load0 wait=[n27.store>=1]
  mac dst=lrm.i64[0] a=lrm.i8[8*(k1%2)+20] b=bus.i4[192*k1+3976] c=bus.i32[192*k1+4072] block=128 k=8 keep=k1 n=1 on=n28.pes wait=[n28.load0>=k1+1,n28.weights>=1]
end
requant dst=lrm.i32[8] a=lrm.i64[0] b=0 c=bus.i32[3784] n=1 on=n28.pes wait=[n28.parameters>=1]
requant dst=lrm.i32[0] a=lrm.i64[0] b=0 c=bus.i32[3880] n=1 on=n28.pes
curve dst=lrm.i32[0] a=lrm.i32[0] b=bus.i32[704] n=1 on=n28.pes bits=5 shift=21 wait=[n28.tables>=1]
mul dst=lrm.i32[12] a=lrm.i32[8] b=lrm.i32[0] n=1 on=n28.pes shift=30 signal=n28.step5
.view n28.t6.probe space=probe type=i32 base=1472 shape=[24] strides=[4]
.view n28.t6 space=l2m type=i32 base=0 shape=[24] strides=[4] shadow=n28.t6.probe # mul90_output
store dst=n28.t6[@g] a=lrm.i32[12] each=[1] on=n28.pes wait=[n28.step5>=1] signal=n28.store

.region r22 # layers.0.up: DequantizeLinear MatMul Mul QuantizeLinear
# 24 group(s) of 1 PEs, n=1, k=16, weights streamed
.grid n29.pes shape=[24,1,1,1]
.view n29.t0 space=l2m type=i8 base=192 shape=[16] strides=[1] # quantizelinear85_output
load dst=lrm.i8[16] src=n29.t0[@i] each=[16] on=n29.pes signal=n29.load0 wait=[n28.store>=1]
mac dst=lrm.i64[0] a=lrm.i8[16] b=bus.i4[4512] c=bus.i32[4704] block=128 k=16 n=1 on=n29.pes wait=[n29.load0>=1,n29.weights>=1]
.view n29.t2 space=l2m type=i32 base=0 shape=[24] strides=[4] # mul90_output
load dst=lrm.i32[8] src=n29.t2[@g] each=[1] on=n29.pes signal=n29.load2
requant dst=lrm.i32[0] a=lrm.i64[0] b=0 c=bus.i32[4416] n=1 on=n29.pes wait=[n29.parameters>=1]
mul dst=lrm.i32[0] a=lrm.i32[8] b=lrm.i32[0] n=1 on=n29.pes shift=26 wait=[n29.load2>=1]
requant dst=lrm.i8[48] a=lrm.i32[0] b=0 c=950621525 n=1 on=n29.pes zero=0 low=-128 high=127 signal=n29.step5
.view n29.t6.probe space=probe type=i8 base=1600 shape=[24] strides=[1]
.view n29.t6 space=l2m type=i8 base=96 shape=[24] strides=[1] shadow=n29.t6.probe # quantizelinear94_output
store dst=n29.t6[@g] a=lrm.i8[48] each=[1] on=n29.pes wait=[n29.step5>=1] signal=n29.store

.region r23 # layers.0.down: DequantizeLinear MatMul Add
# 16 group(s) of 1 PEs, n=1, k=32, weights streamed
.grid n30.pes shape=[16,1,1,1]
.view n30.t0 space=l2m type=i8 base=96 shape=[24] strides=[1] # quantizelinear94_output
load dst=lrm.i8[24] src=n30.t0[@i] each=[32] on=n30.pes signal=n30.load0 wait=[n29.store>=1]
mac dst=lrm.i64[0] a=lrm.i8[24] b=bus.i4[4864] c=bus.i32[5120] block=128 k=32 n=1 on=n30.pes wait=[n30.load0>=1,n30.weights>=1]
.view n30.t2 space=l2m type=i32 base=128 shape=[16] strides=[4] # add78_output
load dst=lrm.i32[8] src=n30.t2[@g] each=[1] on=n30.pes signal=n30.load2
requant dst=lrm.i32[0] a=lrm.i64[0] b=0 c=bus.i32[4800] n=1 on=n30.pes wait=[n30.parameters>=1]
add dst=lrm.i32[16] a=lrm.i32[8] b=lrm.i32[0] n=1 on=n30.pes wait=[n30.load2>=1] signal=n30.step4
.view n30.t5.probe space=probe type=i32 base=1664 shape=[16] strides=[4]
.view n30.t5 space=l2m type=i32 base=0 shape=[16] strides=[4] shadow=n30.t5.probe # add98_output
store dst=n30.t5[@g] a=lrm.i32[16] each=[1] on=n30.pes wait=[n30.step4>=1] signal=n30.store

.region r24 # mul105: Slice Pow ReduceMean Add Sqrt Div Mul QuantizeLinear
# 1 group(s) of 1 PEs, n=1, k=8
.grid n31.pes shape=[1,1,1,1]
loop k1 count=2
  .view n31.t0 space=l2m type=i32 base=0 shape=[16] strides=[4] # add98_output
  load dst=lrm.i32[32*(k1%2)+8] src=n31.t0[8*k1+@i] each=[8] on=n31.pes signal=n31.load0 wait=[n30.store>=1]
  reduce.square dst=lrm.i64[0] a=lrm.i32[32*(k1%2)+8] k=8 keep=k1 n=1 on=n31.pes shift=4 wait=[n31.load0>=k1+1]
end
sqrt dst=lrm.i32[72] a=lrm.i64[0] n=1 on=n31.pes zero=11258998784 signal=n31.step2
.view n31.t3 space=l2m type=i32 base=128 shape=[1] strides=[4] # temporary31
store dst=n31.t3[0] a=lrm.i32[72] each=[1] on=n31.pes wait=[n31.step2>=1] signal=n31.store

.region r24 # mul105: Slice Pow ReduceMean Add Sqrt Div Mul QuantizeLinear
# 16 group(s) of 1 PEs, n=1
.grid n32.pes shape=[16,1,1,1]
.view n32.t0 space=l2m type=i32 base=0 shape=[16] strides=[4] # add98_output
load dst=lrm.i32[0] src=n32.t0[@g] each=[1] on=n32.pes signal=n32.load0 wait=[n31.store>=1]
.view n32.t1 space=l2m type=i32 base=128 shape=[1] strides=[4] # temporary31
load dst=lrm.i32[8] src=n32.t1[0] each=[1] on=n32.pes signal=n32.load1
div dst=lrm.i32[16] a=lrm.i32[0] b=lrm.i32[8] n=1 on=n32.pes shift=28 wait=[n32.load0>=1,n32.load1>=1]
mul dst=lrm.i32[16] a=lrm.i32[16] b=bus.i32[320] n=1 on=n32.pes shift=30 wait=[n32.parameters>=1]
requant dst=lrm.i8[20] a=lrm.i32[16] b=0 c=905838592 n=1 on=n32.pes zero=0 low=-128 high=127 signal=n32.step4
.view n32.t5.probe space=probe type=i8 base=1792 shape=[16] strides=[1]
.view n32.t5 space=l2m type=i8 base=64 shape=[16] strides=[1] shadow=n32.t5.probe # quantizelinear106_output
store dst=n32.t5[@g] a=lrm.i8[20] each=[1] on=n32.pes wait=[n32.step4>=1] signal=n32.store

.region r25 # lm_head: DequantizeLinear MatMul
# 20 group(s) of 1 PEs, n=1, k=16, weights streamed
.grid n33.pes shape=[20,1,1,1]
.view n33.t0 space=l2m type=i8 base=64 shape=[16] strides=[1] # quantizelinear106_output
load dst=lrm.i8[16] src=n33.t0[@i] each=[16] on=n33.pes signal=n33.load0 wait=[n32.store>=1]
mac dst=lrm.i64[0] a=lrm.i8[16] b=bus.i4[5344] c=bus.i32[5504] block=128 k=16 n=1 on=n33.pes wait=[n33.load0>=1,n33.weights>=1]
.view n33.t3 space=l2m type=i32 base=5184 shape=[20] strides=[4] # logits
requant dst=lrm.i32[8] a=lrm.i64[0] b=0 c=bus.i32[5264] n=1 on=n33.pes signal=n33.step2 wait=[n33.parameters>=1]
store dst=n33.t3[@g] a=lrm.i32[8] each=[1] on=n33.pes wait=[n33.step2>=1] signal=n33.store
.view n33.t3.ext space=ext type=i32 base=23936 shape=[20] strides=[4] # logits
write dst=n33.t3.ext src=n33.t3 at=[0] box=[20] wait=[n33.store>=1]
