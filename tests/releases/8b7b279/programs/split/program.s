.npulab version=1
.view image space=ext type=u8 base=0 shape=[5824] strides=[1] # weights.bin

.region r0 # x_QuantizeLinear: QuantizeLinear
# 1 group(s) of 3x12 PEs, n=3
loop p0 count=2
  .grid n0.pes shape=[1,1,3,12]
  .view n0.t0 space=l2m type=i32 base=432*(p0%2)-288*core-144*p0 shape=[3,12,12] strides=[144,48,4] # x
  .view n0.t0.ext space=ext type=i32 base=5824 shape=[3,12,12] strides=[576,48,4] # x
  read dst=n0.t0 src=n0.t0.ext at=[0,6*core+3*p0,0] box=[3,3,12] signal=n0.t0.read
  .view n0.t2 space=l2m type=u8 base=108*(p0%2)-216*core-108*p0+864 shape=[12,12,3] strides=[36,3,1] # x_quantized
  load dst=lrm.i32[12*(p0%2)] src=n0.t0[3*@g+@i,6*core+3*p0+@y,@x] each=[3] on=n0.pes signal=n0.load0 wait=[n0.t0.read>=p0+1]
  requant dst=lrm.u8[3*(p0%2)+24] a=lrm.i32[12*(p0%2)] b=0 c=914961990 n=3 on=n0.pes zero=144 low=0 high=255 wait=[n0.load0>=p0+1] signal=n0.step1
  store dst=n0.t2[6*core+3*p0+@y,@x,3*@g+@i] a=lrm.u8[3*(p0%2)+24] each=[3] on=n0.pes wait=[n0.step1>=p0+1] signal=n0.store
  .view n0.t2.ext.probe space=probe type=u8 base=0 shape=[12,12,3] strides=[36,3,1]
  .view n0.t2.ext space=ext type=u8 base=7616 shape=[12,12,3] strides=[36,3,1] shadow=n0.t2.ext.probe # x_quantized
  write dst=n0.t2.ext src=n0.t2 at=[6*core+3*p0,0,0] box=[3,12,3] wait=[n0.store>=p0+1] signal=n0.t2.write
end

.region r1 # conv1: prefetch
.view n1.parameters space=l2m type=u8 base=2144 shape=[5824] strides=[1]
read dst=n1.parameters src=image at=[0] box=[96] signal=n1.parameters
.view n1.weights space=l2m type=u8 base=2112 shape=[5824] strides=[1]
read dst=n1.weights src=image at=[128] box=[448] signal=n1.weights
.region r1 # conv1: DequantizeLinear Conv Relu QuantizeLinear
# 2 group(s) of 2x12 PEs, n=8, k=27
loop p0 count=3
  .view n1.t0 space=l2m type=u8 base=144*(p0%2)-216*core-72*p0+1124 shape=[3,12,12] strides=[1,36,3] fill=144 # x_quantized
  .view n1.t0.ext space=ext type=u8 base=7616 shape=[3,12,12] strides=[1,36,3] # x_quantized
  read dst=n1.t0 src=n1.t0.ext at=[0,6*core+2*p0-1,0] box=[3,4,12] signal=n1.t0.read wait=[n1.load0>=p0-1,all.n0.t2.write>=2]
  .grid n1.pes shape=[2,1,2,12]
  load dst=lrm.u8[27*(p0%2)+32] src=n1.t0[@k,6*core+2*p0+@y+@i-1,@x+@j-1] each=[3,3,3] on=n1.pes signal=n1.load0 wait=[n1.step1>=p0-1,n1.t0.read>=p0+1,n0.store>=2]
  mac dst=lrm.i32[0] a=lrm.u8[27*(p0%2)+32] b=bus.i8[2240] k=27 n=8 on=n1.pes a_zero=144 wait=[n1.load0>=p0+1,n1.weights>=1] signal=n1.step1
  .view n1.t3 space=l2m type=u8 base=384*(p0%2)-1152*core-384*p0+1376 shape=[16,12,12] strides=[1,192,16] # relu2_output_quantized
  requant dst=lrm.u8[8*(p0%2)+86] a=lrm.i32[0] b=bus.i16[2144] c=bus.i32[2176] n=8 on=n1.pes zero=0 low=0 high=255 signal=n1.step2 wait=[n1.store>=p0-1,n1.parameters>=1]
  store dst=n1.t3[8*@g+@i,6*core+2*p0+@y,@x] a=lrm.u8[8*(p0%2)+86] each=[8] on=n1.pes wait=[n1.step2>=p0+1,n1.t3.write>=p0-1,all.n0.t2.write>=2] signal=n1.store
  .view n1.t3.ext.probe space=probe type=u8 base=448 shape=[16,12,12] strides=[1,192,16]
  .view n1.t3.ext space=ext type=u8 base=8064 shape=[16,12,12] strides=[1,192,16] shadow=n1.t3.ext.probe # relu2_output_quantized
  write dst=n1.t3.ext src=n1.t3 at=[0,6*core+2*p0,0] box=[16,2,12] wait=[n1.store>=p0+1] signal=n1.t3.write
end

.region r2 # conv2: prefetch
.view n2.parameters space=l2m type=u8 base=5312 shape=[5824] strides=[1]
read dst=n2.parameters src=image at=[576] box=[96] signal=n2.parameters
.view n2.weights space=l2m type=u8 base=5280 shape=[5824] strides=[1]
read dst=n2.weights src=image at=[704] box=[2304] signal=n2.weights
.region r2 # conv2: DequantizeLinear Conv Relu QuantizeLinear
# 1 group(s) of 6x6 PEs, n=16, k=72, links, weights streamed
loop p1 count=2
  .grid n2.pes shape=[1,1,8,8] active=[1,1,6,6]
  .grid n2.halo shape=[1,1,8,8]
  .view n2.t0 space=l2m type=u8 base=1024*(p1%2)-768*core-96*p1+2832 shape=[16,12,12] strides=[1,128,16] # relu2_output_quantized
  .view n2.t0.ext space=ext type=u8 base=8064 shape=[16,12,12] strides=[1,192,16] # relu2_output_quantized
  read dst=n2.t0 src=n2.t0.ext at=[0,6*core-1,6*p1-1] box=[16,8,8] signal=n2.t0.read wait=[all.n1.t3.write>=3]
  loop k5 count=2
    load dst=lrm.u8[8*(k5%2)+168] src=n2.t0[8*k5+@i,@y+6*core-1,@x+6*p1-1] each=[8] on=n2.halo signal=n2.load0 wait=[n2.shift>=2*p1+k5-1,n2.t0.read>=p1+1,n1.store>=3]
    shift dst=lrm.u8[64] a=lrm.u8[8*(k5%2)+168] n=8 on=n2.pes from=n2.halo taps=[3,3] wait=[n2.load0>=2*p1+k5+1] signal=n2.shift
    mac dst=lrm.i32[0] a=lrm.u8[64] b=bus.i8[1152*k5+5984] k=72 keep=k5 n=16 on=n2.pes wait=[n2.weights>=1]
  end
  .view n2.t3 space=l2m type=u8 base=576*(p1%2)-576*core-96*p1+4736 shape=[16,12,12] strides=[1,96,16] # relu4_output_quantized
  requant dst=lrm.u8[16*(p1%2)+136] a=lrm.i32[0] b=bus.i16[5888] c=bus.i32[5920] n=16 on=n2.pes zero=0 low=0 high=255 signal=n2.step2 wait=[n2.parameters>=1]
  store dst=n2.t3[16*@g+@i,6*core+@y,6*p1+@x] a=lrm.u8[16*(p1%2)+136] each=[16] on=n2.pes wait=[n2.step2>=p1+1,all.n1.t3.write>=3] signal=n2.store
  .view n2.t3.ext.probe space=probe type=u8 base=2816 shape=[16,12,12] strides=[1,192,16]
  .view n2.t3.ext space=ext type=u8 base=10368 shape=[16,12,12] strides=[1,192,16] shadow=n2.t3.ext.probe # relu4_output_quantized
  write dst=n2.t3.ext src=n2.t3 at=[0,6*core,6*p1] box=[16,6,6] wait=[n2.store>=p1+1] signal=n2.t3.write
end

.region r3 # conv3: prefetch
.view n3.parameters space=l2m type=u8 base=7232 shape=[5824] strides=[1]
read dst=n3.parameters src=image at=[3008] box=[96] signal=n3.parameters
.view n3.weights space=l2m type=u8 base=7200 shape=[5824] strides=[1]
read dst=n3.weights src=image at=[3136] box=[2304] signal=n3.weights
.region r3 # conv3: DequantizeLinear DequantizeLinear Conv QuantizeLinear DequantizeLinear Add Relu QuantizeLinear
# 4 group(s) of 1x12 PEs, n=4, k=72
loop p0 count=6
  .view n3.t0 space=l2m type=u8 base=576*(p0%2)-1152*core-192*p0+8512 shape=[16,12,12] strides=[1,192,16] # relu4_output_quantized
  .view n3.t0.ext space=ext type=u8 base=10368 shape=[16,12,12] strides=[1,192,16] # relu4_output_quantized
  read dst=n3.t0 src=n3.t0.ext at=[0,6*core+p0-1,0] box=[16,3,12] signal=n3.t0.read wait=[n3.load0>=2*p0-2,all.n2.t3.write>=2]
  .grid n3.pes shape=[4,1,1,12]
  loop k5 count=2
    load dst=lrm.u8[72*(k5%2)+32] src=n3.t0[8*k5+@k,6*core+p0+@y+@i-1,@x+@j-1] each=[3,3,8] on=n3.pes signal=n3.load0 wait=[n3.step1>=2*p0+k5-1,n3.t0.read>=p0+1,n2.store>=2]
    mac dst=lrm.i32[0] a=lrm.u8[72*(k5%2)+32] b=bus.i8[1152*k5+10336] k=72 keep=k5 n=4 on=n3.pes wait=[n3.load0>=2*p0+k5+1,n3.weights>=1] signal=n3.step1
  end
  .view n3.t4 space=l2m type=u8 base=192*(p0%2)-1152*core-192*p0+9472 shape=[16,12,12] strides=[1,192,16] # relu2_output_quantized
  .view n3.t4.ext space=ext type=u8 base=8064 shape=[16,12,12] strides=[1,192,16] # relu2_output_quantized
  read dst=n3.t4 src=n3.t4.ext at=[0,6*core+p0,0] box=[16,1,12] signal=n3.t4.read wait=[n3.load4>=p0-1,all.n1.t3.write>=3]
  .view n3.t9 space=l2m type=u8 base=192*(p0%2)-1152*core-192*p0+9856 shape=[16,12,12] strides=[1,192,16] # relu7_output_quantized
  requant dst=lrm.u8[0] a=lrm.i32[0] b=bus.i16[10240] c=bus.i32[10272] n=4 on=n3.pes zero=131 low=0 high=255 wait=[n3.parameters>=1]
  requant dst=lrm.i32[16] a=lrm.u8[0] b=-131 c=1671526689 n=4 on=n3.pes
  load dst=lrm.u8[4*(p0%2)+176] src=n3.t4[4*@g+@i,6*core+p0+@y,@x] each=[4] on=n3.pes signal=n3.load4 wait=[n3.step5>=p0-1,n3.t4.read>=p0+1]
  requant dst=lrm.i32[0] a=lrm.u8[4*(p0%2)+176] b=0 c=1656675011 n=4 on=n3.pes wait=[n3.load4>=p0+1] signal=n3.step5
  add dst=lrm.i32[16] a=lrm.i32[16] b=lrm.i32[0] n=4 on=n3.pes
  max dst=lrm.i32[0] a=lrm.i32[16] b=0 n=4 on=n3.pes
  requant dst=lrm.u8[4*(p0%2)+184] a=lrm.i32[0] b=0 c=932044369 n=4 on=n3.pes zero=0 low=0 high=255 signal=n3.step8 wait=[n3.store>=p0-1]
  store dst=n3.t9[4*@g+@i,6*core+p0+@y,@x] a=lrm.u8[4*(p0%2)+184] each=[4] on=n3.pes wait=[n3.step8>=p0+1,n3.t9.write>=p0-1,all.n2.t3.write>=2] signal=n3.store
  .view n3.t9.ext.probe space=probe type=u8 base=5184 shape=[16,12,12] strides=[1,192,16]
  .view n3.t9.ext space=ext type=u8 base=12672 shape=[16,12,12] strides=[1,192,16] shadow=n3.t9.ext.probe # relu7_output_quantized
  write dst=n3.t9.ext src=n3.t9 at=[0,6*core+p0,0] box=[16,1,12] wait=[n3.store>=p0+1] signal=n3.t9.write
end

.region r4 # pool: DequantizeLinear MaxPool QuantizeLinear
# 4 group(s) of 1x6 PEs, n=4, k=3
loop p0 count=3
  .view n4.t0 space=l2m type=u8 base=576*(p0%2)-1152*core-384*p0+192 shape=[16,12,12] strides=[1,192,16] # relu7_output_quantized
  .view n4.t0.ext space=ext type=u8 base=12672 shape=[16,12,12] strides=[1,192,16] # relu7_output_quantized
  read dst=n4.t0 src=n4.t0.ext at=[0,6*core+2*p0-1,0] box=[16,3,12] signal=n4.t0.read wait=[n4.load0>=3*p0-3,all.n3.t9.write>=6,n1.store>=3,n1.t3.write>=3]
  .grid n4.pes shape=[4,1,1,6]
  loop k4 count=3
    load dst=lrm.u8[12*((3*p0+k4)%2)] src=n4.t0[4*@g+@j,6*core+2*p0+2*@y+@i-1,2*@x+k4-1] each=[3,4] on=n4.pes signal=n4.load0 wait=[n4.step1>=3*p0+k4-1,n4.t0.read>=p0+1,n3.store>=6]
    reduce.max dst=lrm.u8[4*(p0%2)+24] a=lrm.u8[12*((3*p0+k4)%2)] k=3 keep=k4 n=4 on=n4.pes wait=[n4.load0>=3*p0+k4+1,n4.store>=p0-1] signal=n4.step1
  end
  .view n4.t2 space=l2m type=u8 base=96*(p0%2)-288*core-96*p0+1152 shape=[16,6,6] strides=[1,96,16] # pool_output_quantized
  store dst=n4.t2[4*@g+@i,3*core+p0+@y,@x] a=lrm.u8[4*(p0%2)+24] each=[4] on=n4.pes wait=[n4.step1>=3*p0+3,n4.t2.write>=p0-1,all.n3.t9.write>=6] signal=n4.store
  .view n4.t2.ext.probe space=probe type=u8 base=7552 shape=[16,6,6] strides=[1,96,16]
  .view n4.t2.ext space=ext type=u8 base=7616 shape=[16,6,6] strides=[1,96,16] shadow=n4.t2.ext.probe # pool_output_quantized
  write dst=n4.t2.ext src=n4.t2 at=[0,3*core+p0,0] box=[16,1,6] wait=[n4.store>=p0+1] signal=n4.t2.write
end

.region r5 # global_pool: DequantizeLinear GlobalAveragePool QuantizeLinear
# 8 group(s) of 1 PEs, n=1, k=6
.view n5.t0 space=l2m type=u8 base=-8*core+1344 shape=[16,6,6] strides=[1,48,8] # pool_output_quantized
.view n5.t0.ext space=ext type=u8 base=7616 shape=[16,6,6] strides=[1,96,16] # pool_output_quantized
read dst=n5.t0 src=n5.t0.ext at=[8*core,0,0] box=[8,6,6] signal=n5.t0.read wait=[all.n4.t2.write>=3,n1.store>=3,n1.t3.write>=3]
.grid n5.pes shape=[8,1,1,1]
loop k2 count=6
  load dst=lrm.u8[6*(k2%2)+4] src=n5.t0[8*core+@g,@i,k2] each=[6] on=n5.pes signal=n5.load0 wait=[n5.step1>=k2-1,n5.t0.read>=1,n4.store>=3]
  reduce.sum dst=lrm.i32[0] a=lrm.u8[6*(k2%2)+4] k=6 keep=k2 n=1 on=n5.pes wait=[n5.load0>=k2+1] signal=n5.step1
end
.view n5.t3 space=l2m type=u8 base=-8*core+1632 shape=[16] strides=[1] # global_pool_output_quantized
requant dst=lrm.u8[16] a=lrm.i32[0] b=0 c=1220141827 n=1 on=n5.pes zero=0 low=0 high=255 signal=n5.step2
store dst=n5.t3[8*core+@g] a=lrm.u8[16] each=[1] on=n5.pes wait=[n5.step2>=1,all.n4.t2.write>=3] signal=n5.store
.view n5.t3.ext.probe space=probe type=u8 base=8192 shape=[min(16,8*core+8)] strides=[1]
.view n5.t3.ext space=ext type=u8 base=8192 shape=[min(16,8*core+8)] strides=[1] shadow=n5.t3.ext.probe # global_pool_output_quantized
write dst=n5.t3.ext src=n5.t3 at=[8*core] box=[8] wait=[n5.store>=1] signal=n5.t3.write

.region r6 # fc: prefetch
.view n6.parameters space=l2m type=u8 base=-64*core-5404 shape=[5824] strides=[1]
read dst=n6.parameters src=image at=[64*core+5440] box=[30] wait=[n4.store>=3,n4.t2.write>=3] signal=n6.parameters
.view n6.weights space=l2m type=u8 base=-128*core-5502 shape=[5824] strides=[1]
read dst=n6.weights src=image at=[128*core+5568] box=[80] signal=n6.weights
.region r6 # fc: DequantizeLinear Flatten QuantizeLinear DequantizeLinear Gemm QuantizeLinear DequantizeLinear
# 5 group(s) of 1 PEs, n=1, k=16, weights streamed
.view n6.t0 space=l2m type=u8 base=0 shape=[16] strides=[1] # global_pool_output_quantized
.view n6.t0.ext space=ext type=u8 base=8192 shape=[16] strides=[1] # global_pool_output_quantized
read dst=n6.t0 src=n6.t0.ext at=[0] box=[16] signal=n6.t0.read wait=[all.n5.t3.write>=1]
.grid n6.pes shape=[5,1,1,1]
load dst=lrm.u8[12] src=n6.t0[@i] each=[16] on=n6.pes signal=n6.load0 wait=[n6.t0.read>=1,n5.store>=1]
mac dst=lrm.i32[0] a=lrm.u8[12] b=bus.i8[66] k=16 n=1 on=n6.pes wait=[n6.load0>=1,n6.weights>=1]
.view n6.t4 space=l2m type=i32 base=-20*core+16 shape=[10] strides=[4] # y
requant dst=lrm.u8[0] a=lrm.i32[0] b=bus.i16[36] c=bus.i32[46] n=1 on=n6.pes zero=119 low=0 high=255 wait=[n6.parameters>=1]
requant dst=lrm.i32[4] a=lrm.u8[0] b=-119 c=1692864555 n=1 on=n6.pes signal=n6.step3
store dst=n6.t4[5*core+@g] a=lrm.i32[4] each=[1] on=n6.pes wait=[n6.step3>=1,all.n5.t3.write>=1] signal=n6.store
.view n6.t4.ext space=ext type=i32 base=7552 shape=[min(10,5*core+5)] strides=[4] # y
write dst=n6.t4.ext src=n6.t4 at=[5*core] box=[5] wait=[n6.store>=1]
